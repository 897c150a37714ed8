import runpy
from pathlib import Path

import pytest

EXPECTED = {
    "ase_dynamics.py": "Static ε: not converged",
    "ase_other_forces.py": "Last dipole in e·Å: [",
    "bond_energies.py": "C0-C1: 8",
    "calculator.py": "Mean Born charges in e: [-0.",
    "infrared.py": "model  (km/mol)\n15",
    "openmm_reporter.py": "Static ε: not converged",
    "phonopy_born.py": "which the LO modes share: ",
    "spectrum_from_dipoles.py": "Relaxation time: ",
    "trajectory_files.py": "the O–H stretch",
}


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "examples").glob("*.py")), ids=lambda p: p.name
)
def test_examples_run(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path), run_name="__main__")
    assert EXPECTED[path.name] in capsys.readouterr().out
