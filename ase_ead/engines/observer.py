"""The adapter for ASE's dynamics."""

import math
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from ase import units
from ase.md.md import MolecularDynamics

from ase_ead.calculator import EADCalculator
from ase_ead.chemistry import Topology
from ase_ead.dielectric import DielectricAccumulator, Spectrum
from ase_ead.dielectric.archive import nested, read_archive, section, write_archive
from ase_ead.engines.refraction import estimate_eps_inf
from ase_ead.engines.series import Series, choose_stride
from ase_ead.engines.stream import FrameStream
from ase_ead.errors import EADError
from ase_ead.network import Evaluator, load_model
from ase_ead.network.model_file import model_from_bytes, model_to_bytes


class DielectricObserver:
    """Attaches itself to `dyn` and accumulates the spectrum of the run, whatever supplies the forces.

    interval: steps between frames; by default as many as fit in 2 fs.
    eps_inf: the electronic n²; by default estimated from the atoms and their density.
    zero_mean: take ⟨M⟩ = 0 in place of subtracting the run's mean.
    model, device: by default those of the atoms' EADCalculator, or else the bundled model on the CPU.
    dipole_file: a CSV file for the dipoles. An existing one needs `overwrite` or `resume`.
    resume: a file from `save`, to go on from.
    """

    def __init__(
        self,
        dyn: MolecularDynamics,
        temperature_K: float,
        *,
        interval: int | None = None,
        eps_inf: float | None = None,
        zero_mean: bool = False,
        model: str | Path | None = None,
        device: str | None = None,
        dipole_file: str | Path | None = None,
        overwrite: bool = False,
        resume: str | Path | None = None,
    ) -> None:
        self._timestep_fs = _timestep_fs(dyn)
        atoms = dyn.atoms
        if not atoms.pbc.all() or atoms.cell.rank < 3:
            raise EADError("A dielectric spectrum needs a bulk liquid; give the atoms a cell and pbc=True.")
        interval = choose_stride(self._timestep_fs, interval, name="interval")
        path = Path(dipole_file) if dipole_file else None
        saved = read_archive(resume, "observer") if resume else None
        if path and path.exists() and not (overwrite or saved):
            raise EADError(f"{path} exists; choose another dipole_file, or pass overwrite=True.")

        own = atoms.calc if isinstance(atoms.calc, EADCalculator) else None
        loaded = own.model if own and model is None else load_model(model)
        # A run goes on with the model that it began with, even if the bundled one has changed since.
        if saved and loaded.info.digest == load_model().info.digest:
            loaded = model_from_bytes(saved["model_file"].tobytes())
            loaded = replace(loaded, info=replace(loaded.info, digest=str(saved["model"])))
        self._model = loaded
        topology = Topology.from_atoms(atoms)
        evaluator = Evaluator(loaded, topology, device or (own.device if own else "cpu"))
        if eps_inf is None:  # estimated once, so that a resumed run agrees although its volume has changed
            eps_inf = float(saved["eps_inf"]) if saved else estimate_eps_inf(topology, atoms.get_volume())
        accumulator = DielectricAccumulator(
            round(interval * self._timestep_fs, 9), temperature_K, eps_inf, zero_mean=zero_mean
        )
        self._series = Series(accumulator, interval, path)
        self._identity = {
            "model": loaded.info.digest,
            "atoms": topology.numbers,
            "interval": interval,
            "dipole_file": path.name if path else "",
            **asdict(accumulator.settings),
        }
        self._step, self._positions = dyn.nsteps, atoms.get_positions()
        if saved:
            for name, value in self._identity.items():
                if not np.array_equal(saved[name], value):
                    raise EADError(
                        f"{resume} was saved with another value of {name}; give the same, or start anew."
                    )
            self._series.restore(section("series", saved))
            self._step, self._positions = int(saved["step"]), saved["positions"]
        self._stream = FrameStream(evaluator, self._series.extend, after_step=self._series.last_step)
        self._dyn: MolecularDynamics | None = None
        self.attach(dyn)

    def attach(self, dyn: MolecularDynamics) -> None:
        """Go on with another dynamics object. If the atoms have moved since, that counts as a new run."""
        if dyn is self._dyn:
            return
        self._check_timestep(dyn)
        if not np.array_equal(dyn.atoms.numbers, self._stream.evaluator.topology.numbers):
            raise EADError("These dynamics move other atoms; give them an observer of their own.")
        if self._moved(dyn):
            self._step += 2 * self._series.stride
        self._dyn = dyn
        dyn.attach(self._observe, 1, dyn)

    @property
    def accumulator(self) -> DielectricAccumulator:
        """With every frame so far."""
        self._stream.flush()
        return self._series.accumulator

    def spectrum(self, *, resolution_THz: float | None = None) -> Spectrum:
        return self._series.with_model_error(self.accumulator.spectrum(resolution_THz=resolution_THz))

    @property
    def unfamiliar(self) -> list[str]:
        """Sentences that name chemistry far from the model's training set. A warning also gives them."""
        self._stream.flush()
        return list(self._stream.evaluator.unfamiliar)

    def save(self, path: str | Path) -> None:
        """Write a checkpoint for `resume`. Save the atoms at the same step."""
        self._stream.flush()
        place = {"step": self._step, "positions": self._positions}
        place["model_file"] = np.frombuffer(model_to_bytes(self._model), np.uint8)
        write_archive(path, "observer", self._identity | place | nested("series", self._series.state()))

    def _observe(self, dyn: MolecularDynamics) -> None:
        """Steps are counted by motion: ASE repeats step 0, and restarts its count with each new object."""
        self._check_timestep(dyn)
        self._step += self._moved(dyn)
        if self._step % self._series.stride == 0:
            self._stream.add(self._step, self._positions, dyn.atoms.cell.array)
        if dyn.nsteps >= dyn.max_steps:
            self._stream.flush()

    def _moved(self, dyn: MolecularDynamics) -> bool:
        before, self._positions = self._positions, dyn.atoms.get_positions()
        return not np.abs(self._positions - before).max() < 1e-7  # files round positions to 1e-8 Å

    def _check_timestep(self, dyn: MolecularDynamics) -> None:
        if not math.isclose(_timestep_fs(dyn), self._timestep_fs):
            raise EADError(
                f"The time step changed from {self._timestep_fs:g} to {_timestep_fs(dyn):g} fs; "
                "keep it, or make a new observer."
            )


def _timestep_fs(dyn: MolecularDynamics) -> float:
    if not isinstance(dyn, MolecularDynamics):
        raise EADError(f"{type(dyn).__name__} has no time step; give the observer ASE's molecular dynamics.")
    return dyn.dt / units.fs
