"""Classical or ring-polymer dynamics in i-PI, which drives LAMMPS, with the methods of `Dynamics`."""

import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ase import units
from ipi.engine.simulation import Simulation
from ipi.utils.depend import dstrip

from ase_ead.liquids.ipi_input import INPUT, ipi_files, new_address
from ase_ead.liquids.lammps_dynamics import lammps_fault, lammps_program
from ase_ead.liquids.lammps_input import SCRIPT
from ase_ead.liquids.liquid import Liquid
from ase_ead.liquids.md_settings import EngineError, MDSettings

_VELOCITY = units.Bohr / units.AUT  # the atomic unit, in ASE's
_WARM_UP_COUPLING_FS = 50.0


class IpiDynamics:
    """Arrays are (beads, N, 3); a state of (N, 3) starts ring polymers, and warms them up.

    i-PI waits for ever on a lost client, so `on_fault` is called from another thread and must end the process.
    """

    def __init__(
        self,
        liquid: Liquid,
        settings: MDSettings,
        state: Mapping[str, np.ndarray],
        on_fault: Callable[[EngineError], None],
    ) -> None:
        address, atoms, self._step = new_address(), liquid.atoms.copy(), 0
        resuming = state["positions"].ndim == 3
        atoms.positions = state["positions"][0] if resuming else state["positions"]
        with TemporaryDirectory() as folder, chdir(folder):
            for name, text in ipi_files(replace(liquid, atoms=atoms), settings, address).items():
                Path(name).write_text(text)
            self._simulation = Simulation.load_from_xml(Path(INPUT).read_text())
            system = self._simulation.syslist[0]
            self._beads = system.beads
            if resuming or settings.beads == 1:
                self._beads.q = state["positions"].reshape(settings.beads, -1) / units.Bohr
                self._beads.p = state["velocities"].reshape(settings.beads, -1) / _VELOCITY * self._beads.m3
            socket = Path(f"/tmp/ipi_{address}")  # LAMMPS looks nowhere else
            command = [lammps_program(), "-in", SCRIPT, "-log", "none", *settings.lammps_arguments]
            client = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
            threading.Thread(target=_watch, args=(client, socket, on_fault), daemon=True).start()
            dstrip(system.forces.f)  # LAMMPS has then read its files and connected
            socket.unlink()
        if not resuming and settings.beads > 1:
            thermostat = system.motion.thermostat
            weak, thermostat.tau = thermostat.tau, _WARM_UP_COUPLING_FS * units.fs / units.AUT
            self.step(round(settings.warm_up_ps * 1000 / settings.timestep_fs))
            thermostat.tau = weak

    def step(self, steps: int) -> None:
        for _ in range(steps):
            self._simulation.run_step(self._step)
            self._step += 1

    def positions(self) -> np.ndarray:
        return dstrip(self._beads.q).reshape(self._beads.nbeads, -1, 3) * units.Bohr

    def state(self) -> dict[str, np.ndarray]:
        velocities = dstrip(self._beads.p) / dstrip(self._beads.m3) * _VELOCITY
        return {"positions": self.positions(), "velocities": velocities.reshape(self._beads.nbeads, -1, 3)}


def _watch(client: subprocess.Popen[bytes], socket: Path, on_fault: Callable[[EngineError], None]) -> None:
    assert client.stdout
    said = b""
    for line in client.stdout:
        said = line if line.startswith(b"ERROR") else said
    socket.unlink(missing_ok=True)
    on_fault(lammps_fault(said.decode(errors="replace") or f"with status {client.wait()}"))
