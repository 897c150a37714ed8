"""Langevin NVT in LAMMPS, with the methods of `Dynamics`."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from ase import units

from ase_ead.liquids.lammps_input import DATA, LammpsInput
from ase_ead.liquids.liquid import Liquid
from ase_ead.liquids.md_settings import EngineError, MDSettings
from ase_ead.programs import search_path


def lammps_program() -> str:
    if not (program := shutil.which("lmp", path=search_path())):
        raise EngineError("This engine needs `lmp` on PATH: run `conda install -c conda-forge lammps`.")
    return program


def lammps_fault(said: str) -> EngineError:
    return EngineError(f"LAMMPS stopped ({' '.join(said.split())[:300]}); check --lammps-args and run again.")


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # LAMMPS raises nothing more specific
        raise lammps_fault(str(error)) from error


class LammpsDynamics:
    """`lmp` is a fresh `lammps` object."""

    def __init__(
        self, lmp: Any, liquid: Liquid, settings: MDSettings, state: Mapping[str, np.ndarray]
    ) -> None:
        self._lmp, self._edge, source = lmp, liquid.atoms.cell[0, 0], LammpsInput(liquid)
        with TemporaryDirectory() as folder, _faults():
            (data := Path(folder, DATA)).write_text(source.data(state["positions"], state["velocities"]))
            lmp.commands_string(
                source.force_field(f'"{data}"') + source.dynamics(settings, state["positions"])
            )
            lmp.command("run 0 post no")

    def step(self, steps: int) -> None:
        with _faults():
            self._lmp.command(f"run {steps} pre no post no")

    def positions(self) -> np.ndarray:
        return self._gathered("x") + self._edge * self._gathered("image")

    def state(self) -> dict[str, np.ndarray]:
        return {"positions": self.positions(), "velocities": self._gathered("v") / units.fs}

    def _gathered(self, name: str) -> np.ndarray:
        return np.reshape(np.ctypeslib.as_array(self._lmp.gather_atoms(name, name != "image", 3)), (-1, 3))
