"""Names, the catalogue, mole ratios and ε∞."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem

from ase_ead import EADError
from ase_ead.liquids import catalogue, find_solvent
from ase_ead.liquids.composition import compose, count_molecules, parse_component
from ase_ead.liquids.lookup import read_solvents
from ase_ead.liquids.optics import dispersion_factor, electronic_permittivity


def test_every_entry_is_complete_neutral_and_found_by_each_of_its_names():
    assert len(catalogue()) >= 60
    for name, solvent in catalogue().items():
        molecule = Chem.AddHs(Chem.MolFromSmiles(solvent.smiles))
        assert solvent.numbers == tuple(atom.GetAtomicNum() for atom in molecule.GetAtoms())
        bonds = {frozenset(row[:2]) for row in (*solvent.parameters.bonds, *solvent.parameters.morse)}
        assert bonds == {frozenset((b.GetBeginAtomIdx(), b.GetEndAtomIdx())) for b in molecule.GetBonds()}
        assert abs(sum(solvent.parameters.dipole_charges())) < 1e-10
        assert 0.6 < solvent.density_g_cm3 < 1.7
        assert 1.28 < solvent.refractive_index < 1.65
        for text in (name, name.upper(), solvent.smiles, *solvent.aliases):
            assert find_solvent(text) is solvent


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("methyl-benzoate", "methyl benzoate"),
        (" dmso ", "dimethyl sulfoxide"),
        ("C[S+](C)[O-]", "dimethyl sulfoxide"),
        ("CO", "methanol"),
        ("C1=CC=CC=C1", "benzene"),
        ("[H]O[H]", "water"),
        ("[CH3:1]O", "methanol"),
        ("71-43-2", "benzene"),
        ("ethanoic acid", "acetic acid"),
    ],
)
def test_spellings(text, name):
    assert find_solvent(text).name == name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("acetonitirle", "did you mean acetonitrile"),
        ("c1cccc1", "neither a known name nor a valid SMILES"),
        ("", "neither a known name"),
        ("CCO water", "neither a known name"),
        ("C2H6O", "neither a known name"),
        ("[NH4+]", "an ion of charge +1"),
        ("[CH3]", "a radical at C0"),
        ("sodium chloride", "a salt"),
        ("bromobenzene", "contains Br"),
        ("[2H]O[2H]", "isotope label"),
        ("[NH3+]CC([O-])=O", "zwitterion"),
        ("C" * 60, "has 182 atoms"),
        ("C" * 100_000, "too long"),
    ],
    ids=lambda text: text[:20],
)
def test_refused_molecules(text, message):
    with pytest.raises(EADError, match=re.escape(message)):
        find_solvent(text)


# Densities at 25 °C and sodium-line indices as commonly tabulated for pure solvents.
@pytest.mark.parametrize(
    ("name", "density", "index"),
    [
        ("water", 0.9970, 1.333),
        ("methanol", 0.7866, 1.329),
        ("benzene", 0.8736, 1.501),
        ("DMSO", 1.0955, 1.479),
        ("chloroform", 1.4797, 1.446),
        ("propylene carbonate", 1.1995, 1.421),
    ],
)
def test_measured_values(name, density, index):
    assert find_solvent(name).density_g_cm3 == pytest.approx(density, rel=0.005)
    assert find_solvent(name).refractive_index == pytest.approx(index, abs=0.003)


def test_density_follows_temperature_only_where_it_was_measured():
    assert find_solvent("water").density_at(373.15) == pytest.approx(0.9584, abs=0.001)  # steam tables
    assert find_solvent("water").density_at(600) is None


def test_equivalent_atoms_have_equal_charges():
    assert len({row[0] for row in find_solvent("benzene").parameters.atoms}) == 2
    assert len({row[0] for row in find_solvent("nitromethane").parameters.atoms}) == 4


@pytest.mark.parametrize("text", ["{", '{"version": 2, "solvents": []}', '{"version": 1, "solvents": [{}]}'])
def test_damaged_solvent_file(tmp_path, text):
    (tmp_path / "solvent.json").write_text(text)
    with pytest.raises(EADError, match="damaged or of another version"):
        read_solvents(tmp_path / "solvent.json")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("water", ("water", 1)),
        ("water:0.25", ("water", 0.25)),
        ("CCO:3", ("CCO", 3)),
        ("c1:c:c:c:c:c:1", ("c1:c:c:c:c:c:1", 1)),
        ("c1:c:c:c:c:c:1:2", ("c1:c:c:c:c:c:1", 2)),
        ("[CH3:1]O", ("[CH3:1]O", 1)),
    ],
)
def test_colons(text, expected):
    assert parse_component(text) == expected


@pytest.mark.parametrize(
    ("components", "atoms", "counts"),
    [
        (["benzene"], 380, [32]),
        (["water:3", "ethanol:1"], 380, [63, 21]),
        (["water:0.75", "ethanol:0.25"], 380, [63, 21]),
        (["water", "methanol", "acetone", "benzene", "DMSO", "THF"], 110, [2] * 6),
        (["benzene"], 10_000, [833]),
    ],
)
def test_counts(components, atoms, counts):
    assert [count for _, count in compose(components, atoms)] == counts


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.floats(0.01, 1), st.integers(3, 20)), min_size=1, max_size=4),
    st.integers(100, 3000),
)
def test_a_ratio_is_kept_or_refused(rows, atoms):
    parts, sizes = map(np.array, zip(*rows, strict=True))
    counts = count_molecules(parts, sizes, atoms)
    assert counts is not None or len(rows) > 1
    if counts is not None:
        assert counts / counts.sum() == pytest.approx(parts / parts.sum(), rel=0.0201)
        assert counts @ sizes == pytest.approx(atoms, rel=0.1501)


def test_a_dilute_solution_is_refused_with_a_size_that_holds_it():
    with pytest.raises(EADError, match="cannot hold water:500 ethanol:1; ask for") as refusal:
        compose(["water:500", "ethanol:1"], 380)
    atoms = int(re.search(r"ask for (\d+)", str(refusal.value))[1])
    (_, water), (_, ethanol) = compose(["water:500", "ethanol:1"], atoms)
    assert water / ethanol == pytest.approx(500, rel=0.021)


def test_eps_inf_of_benzene_is_its_infrared_index():
    value, source = electronic_permittivity([(find_solvent("benzene"), 1)], 0.8736)
    assert value == pytest.approx(2.18, abs=0.015)  # n = 1.477 at 1.3 µm; the sodium line gives 2.24
    assert "measured" in source


# Handbook values of n_F − n_C, between 486 and 656 nm.
@pytest.mark.parametrize(("name", "spread"), [("hexane", 0.0065), ("benzene", 0.0167), ("CS2", 0.0343)])
def test_dispersion_matches_the_visible(name, spread):
    solvent = find_solvent(name)
    factor = dispersion_factor(Chem.MolFromSmiles(solvent.smiles))
    static = (solvent.refractive_index**2 - 1) * factor
    blue, red = (np.sqrt(1 + static / (1 - (1 - factor) * (589.3 / nm) ** 2)) for nm in (486.1, 656.3))
    assert blue - red == pytest.approx(spread, rel=0.1)


def test_eps_inf_of_a_mixture_has_the_maximum_that_its_contraction_gives():
    # 46 % ethanol by weight: 0.923 g/cm³ and n_D = 1.360 at 20 °C. Dispersion adds about 0.025 to n².
    value, _ = electronic_permittivity([(find_solvent("water"), 3), (find_solvent("ethanol"), 1)], 0.923)
    assert value == pytest.approx(1.360**2 - 0.025, abs=0.01)
