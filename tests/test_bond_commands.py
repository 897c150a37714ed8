import csv
import gzip

import ase.io
import numpy as np
import pytest
from ase.units import kcal, mol
from command import ase_ead
from molecules import DATA, from_smiles, skewed_mixture
from rdkit import Chem
from rdkit.Chem import AllChem
from typer.testing import CliRunner

from ase_ead import EADCalculator, EADError
from ase_ead.bonds.dimnn import Architecture
from ase_ead.bonds.model import load_bond_model
from ase_ead.cli import app
from ase_ead.training.bond_lesson import BondSettings
from ase_ead.training.displaced import displace
from ase_ead.training.qm9 import GRID, pack, read_qm9, read_supplement
from ase_ead.workflows.train_bonds import error_on_test, train_bonds

KCAL = kcal / mol


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bonds(*arguments):
    result = CliRunner().invoke(
        app, ["bonds", *map(str, arguments), "--out", "out.csv"], catch_exceptions=False
    )
    return result.output, rows()


def rows():
    with open("out.csv", encoding="utf-8") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def energies(table):
    return np.array([float(row["energy_kcal_per_mol"]) for row in table])


def embedded(smiles, name=""):
    molecule = Chem.AddHs(Chem.MolFromSmiles(smiles))
    AllChem.EmbedMolecule(molecule, randomSeed=1)
    AllChem.MMFFOptimizeMolecule(molecule)
    molecule.SetProp("_Name", name)
    return molecule


def test_a_smiles_gives_a_table_from_the_weakest_bond_up_and_a_picture(tmp_path):
    text, table = bonds("CC#N", "--draw", "out.svg")
    assert [line.split()[0] for line in text.splitlines()[2:] if line][::4] == ["C0-C1", "C1-N2"]
    assert (np.diff(energies(table)) >= 0).all()
    assert "MMFF94" in text
    assert "<!-- N2 -->" in (tmp_path / "out.svg").read_text()


WRITERS = {
    "a.xyz": Chem.MolToXYZBlock,
    "a.mol": Chem.MolToMolBlock,
    "a.SDF": lambda molecule: Chem.MolToV3KMolBlock(molecule) + "$$$$\n\n",
    "a.pdb": Chem.MolToPDBBlock,
    "stripped.mol": lambda molecule: Chem.MolToMolBlock(molecule).lstrip("\n"),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_each_format_gives_the_calculators_energies(tmp_path, name, save):
    (tmp_path / name).write_bytes(save(WRITERS[name](embedded("COC=O"))))
    expected = EADCalculator().get_bond_energies(from_smiles("COC=O")).energies / KCAL
    np.testing.assert_allclose(energies(bonds(name)[1]), np.sort(expected), atol=0.15)


def test_a_flat_drawing_without_hydrogens_is_built_like_its_smiles(tmp_path):
    (tmp_path / "flat.mol").write_text(Chem.MolToMolBlock(Chem.MolFromSmiles("CC#N")))
    np.testing.assert_allclose(energies(bonds("flat.mol")[1]), energies(bonds("CC#N")[1]), atol=0.05)


def test_isomers_in_one_pdb_file_keep_their_own_elements(tmp_path):
    (tmp_path / "two.pdb").write_text("".join(Chem.MolToPDBBlock(embedded(s)) for s in ("CCO", "COC")))
    second = [row for row in bonds("two.pdb")[1] if row["structure"] == "1"]
    assert sum({row["element_1"], row["element_2"]} == {"C", "O"} for row in second) == 2


def test_many_molecules_outlive_a_refused_one_and_names_stay_text(tmp_path):
    names = ["=1+1", "\x1b[31mred", *(f"m{k}" for k in range(14))]
    blocks = [Chem.MolToMolBlock(embedded("CCO" if k != 5 else "CCS", name)) for k, name in enumerate(names)]
    (tmp_path / "many.sdf.gz").write_bytes(gzip.compress("$$$$\n".join([*blocks, "broken\n"]).encode()))
    result = ase_ead("bonds", "many.sdf.gz", "--out", "out.csv")
    assert result.returncode == 1
    assert "Refused m3: The bond model covers only" in result.stderr
    assert "many.sdf.gz #17: It is not a valid mol record" in result.stderr
    assert "2 of 17 structures were refused" in result.stderr
    assert len(result.stdout.splitlines()) == 1 + 15
    assert "\x1b" not in result.stdout
    assert len(rows()) == 15 * 8
    assert rows()[0]["name"] == "'=1+1"


def test_a_list_of_smiles_with_a_header_and_names(tmp_path):
    (tmp_path / "list.smi").write_text("SMILES Name\n\nCO wood spirit\nC\n")
    assert list(dict.fromkeys(row["name"] for row in bonds("list.smi")[1])) == ["wood spirit", "C"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["benzene"], "neither a SMILES nor a file"),
        (["absent.sdf"], "does not exist"),
        (["C[O-]"], "is an ion"),
        (["[CH3]"], "is a radical"),
        (["CC", "--compare"], "takes two structures"),
        (["CC", "--draw", "a.bmp"], "end its name in .svg"),
    ],
)
def test_bad_input_is_named_and_an_earlier_table_is_kept(tmp_path, arguments, message):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(EADError, match=message):
        bonds(*arguments)
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_two_isomers_are_compared_bond_by_bond(tmp_path):
    text, table = bonds("CCCO", "CC(C)O", "--compare", "--draw", "both.png")
    assert "below the first" in text  # by 4.2 kcal/mol in the NIST WebBook's enthalpies of formation
    for side in ("first", "second"):
        assert len({(row[f"{side}_atom_1"], row[f"{side}_atom_2"]) for row in table} - {("", "")}) == 11
    shared = [row for row in table if row["change_kcal_per_mol"]]
    assert len(shared) >= 7
    for row in shared:
        assert (
            len({frozenset(row[f"{side}_element_{k}"] for k in (1, 2)) for side in ("first", "second")}) == 1
        )
    assert (tmp_path / "both.png").stat().st_size > 10_000


def trajectory():
    frames = [skewed_mixture() for _ in range(9)]
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.02, seed=seed)
        atoms.wrap()
    return frames


def test_a_trajectory_gives_the_mean_and_spread_of_each_kind():
    ase.io.write("run.extxyz", frames := trajectory())
    text, table = bonds("run.extxyz", "--draw", "run.png")
    found = [EADCalculator().get_bond_energies(atoms) for atoms in frames]
    expected = np.array([b.energies[b.pairs[:, 0] == 8] for b in found]) / KCAL
    (water,) = (row for row in table if row["molecule"] == "H2O")
    assert float(water["energy_kcal_per_mol"]) == pytest.approx(expected.mean(), abs=0.01)
    assert float(water["spread_kcal_per_mol"]) == pytest.approx(expected.std(), abs=0.01)
    assert (water["bonds"], len(table)) == ("2", 9)
    assert "over 9 frames" in text
    assert {row["structure"] for row in bonds("run.extxyz", "--each")[1]} == set("012345678")


def test_a_trajectory_leaves_out_a_molecule_that_is_out_of_range_and_stops_at_a_reaction():
    frames = trajectory()
    frames[4].set_distance(8, 9, 0.68, fix=0, mic=True)
    ase.io.write("run.extxyz", frames)
    assert (
        "1.59% of the bonds were left out with their molecules. The bond of atoms O8, H9"
        in bonds("run.extxyz")[0]
    )
    frames[6].set_distance(8, 9, 1.6, fix=0, mic=True)
    ase.io.write("run.extxyz", frames)
    with pytest.raises(EADError, match="At step 6: The bond between atoms O8, H9 has broken"):
        bonds("run.extxyz")


def test_a_gromacs_run_of_water():
    _, (row,) = bonds(DATA / "gromacs/md.xtc", "--top", DATA / "gromacs/md.gro")
    assert float(row["energy_kcal_per_mol"]) == pytest.approx(232.97 / 2, rel=0.05)  # the measured Dₑ


def test_displaced_energies_follow_b3lyp():
    """The geometries and PySCF energies in data/bonds, without the calibration that was fitted on them."""
    frames = ase.io.read(DATA.parents[1] / "data/bonds/calibration.extxyz", ":24")
    for minimum, noisy in zip(frames[::4], frames[1::4], strict=True):
        minimum.info["energy"] = 0.0
        made = next(displace(pack([minimum]), seed=1).each())
        np.testing.assert_allclose(made.positions * GRID, noisy.positions, atol=2e-3)
        assert made.energies[0, 0] == pytest.approx(noisy.info["rise"], rel=0.25, abs=0.1 * KCAL)


def test_training_learns_resumes_and_never_reads_the_test_split(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(DATA)
    monkeypatch.setattr("ase_ead.training.descent._CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("ase_ead.workflows.bond_data.read_supplement", lambda: [next(read_supplement())])
    small = Architecture(channels=4, bond_hidden=8, atom_hidden=8, branch_hidden=4, layers="p")
    settings, losses = BondSettings(architecture=small, epochs=4, batch_atoms=400), []

    def interrupt(done, total, note):
        if note.startswith("loss") and done == 2:
            raise KeyboardInterrupt

    errors = train_bonds(
        "whole", "data", settings, jobs=1, progress=lambda done, total, note: losses.append(note)
    )
    with pytest.raises(KeyboardInterrupt):
        train_bonds("broken", "data", settings, progress=interrupt)
    assert train_bonds("broken", "data", settings).keys() == errors.keys()
    whole, broken = (load_bond_model(name).state_dict() for name in ("whole", "broken"))
    assert all(whole[name].equal(broken[name]) for name in whole)
    assert float(losses[-1].split()[1]) < float(losses[-4].split()[1])
    assert all((np.load(path)["indices"] % 900).all() for path in tmp_path.glob("data/*.npz"))
    assert sum(error_on_test("whole")[1:]) == len(list(read_qm9(test=True)))
