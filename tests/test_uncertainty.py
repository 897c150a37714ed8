import warnings

import numpy as np
import pytest
from ase.build import molecule
from molecules import DATA, from_smiles, liquid
from scipy.spatial.transform import Rotation

from ase_ead import EADCalculator, EADError
from ase_ead.chemistry import Topology
from ase_ead.errors import UnfamiliarChemistry
from ase_ead.network import Evaluator, load_model
from ase_ead.network.uncertainty import atom_groups


def test_groups_name_each_atom_with_its_partners():
    groups = atom_groups(Topology.from_atoms(from_smiles("CC(=O)OC")))
    assert {name: atoms.tolist() for name, atoms in groups.items()} == {
        "C4(H1,H1,H1,C)": [0],
        "C3(C4,O1,O2)": [1],
        "O2(C3,C4)": [3],
        "C4(H1,H1,H1,O2)": [4],
    }


def test_the_estimate_is_invariant_and_adds_in_quadrature():
    calc, atoms = EADCalculator(), liquid()
    error = calc.get_dipole_error(atoms)
    assert calc.get_dipole_error(atoms * (2, 1, 1)) == pytest.approx(2**0.5 * error, rel=1e-3)
    turned = atoms[::-1]
    turned.set_cell(Rotation.random(random_state=0).apply(atoms.cell.array), scale_atoms=True)
    assert calc.get_dipole_error(turned) == pytest.approx(error, rel=1e-3)


@pytest.mark.filterwarnings("ignore::ase_ead.errors.UnfamiliarChemistry")
def test_the_estimate_grows_away_from_the_training_set():
    calc, atoms = EADCalculator(), liquid()
    squeezed = atoms.copy()
    squeezed.set_cell(0.88 * atoms.cell.array, scale_atoms=True)
    assert calc.get_dipole_error(squeezed) > 2 * calc.get_dipole_error(atoms)


@pytest.mark.parametrize("method", ["get_dipole_moment", "get_born_charges"])
def test_new_chemistry_is_named_once_with_the_remedy(method):
    calc, atoms = EADCalculator(), from_smiles("CN(F)F")
    with pytest.warns(UnfamiliarChemistry, match=r"CH3F2N has groups .* N1 bonded to .*`ase-ead finetune "):
        getattr(calc, method)(atoms)
    atoms.rattle(0.01)
    with warnings.catch_warnings(action="error"):
        getattr(calc, method)(atoms)


def test_trained_liquids_bring_no_warning():
    with warnings.catch_warnings(action="error", category=UnfamiliarChemistry):
        for atoms in (*map(liquid, range(3)), molecule("H2O"), molecule("C6H6")):
            EADCalculator().get_dipole_moment(atoms)


def test_known_groups_with_a_large_estimate_are_named():
    model, atoms = load_model(), liquid()
    model.errors.offsets += 2 * np.log(50)
    evaluator = Evaluator(model, Topology.from_atoms(atoms))
    with pytest.warns(UnfamiliarChemistry, match="has an estimated error of"):
        evaluator.predict(atoms.positions[None], atoms.cell.array[None])
    assert len(evaluator.unfamiliar) == 1


def test_a_model_without_an_estimate_says_so():
    with pytest.raises(EADError, match="no error estimate"):
        EADCalculator(DATA / "model_1.safetensors").get_dipole_error(molecule("H2O"))
