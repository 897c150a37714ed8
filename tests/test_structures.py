import ase.io
import pytest
from ase.build import molecule

from ase_ead import EADError
from ase_ead.structures import read_structures

WATER = "3\n\nO 0 0 0.119262\nH 0 0.763239 -0.477047\nH 0 -0.763239 -0.477047\n"  # ASE's geometry


@pytest.mark.parametrize(
    "text",
    [
        WATER + WATER,
        f"\n{WATER}\n  \n{WATER}\n\n",
        "\ufeff" + (WATER + WATER).replace("\n", "\r\n").rstrip(),
        (WATER + WATER).lower().replace(" ", "\t"),
        (WATER + WATER).replace("3\n\n", " 3\nwater, 25 °C\n"),
    ],
)
def test_xyz_as_people_save_it(tmp_path, text):
    (tmp_path / "a@1.XYZ").write_bytes(text.encode())
    assert [atoms for _, atoms in read_structures([tmp_path / "a@1.XYZ"])] == [molecule("H2O")] * 2


def test_other_formats_and_folders(tmp_path):
    ase.io.write(tmp_path / "water.traj", molecule("H2O"))
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "water.xyz").write_text(WATER)
    assert [atoms for _, atoms in read_structures([tmp_path / "water.traj", tmp_path])] == [
        molecule("H2O")
    ] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no structures"),
        ("My water\n" + WATER, "line 1 should hold the number of atoms, and has 'My water'"),
        (WATER.replace("3\n", "2\n", 1), "line 5 should hold the number of atoms"),
        (WATER + WATER[:30], "not a structure file that ASE can read"),
    ],
)
def test_broken_xyz_is_refused(tmp_path, text, message):
    (tmp_path / "bad.xyz").write_text(text)
    with pytest.raises(EADError, match=message):
        list(read_structures([tmp_path / "bad.xyz"]))
