"""The main job: from a liquid's name to its spectrum and report."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from ase import Atoms

from ase_ead.chemistry import Topology
from ase_ead.dielectric.accumulator import FEWEST_SAMPLES
from ase_ead.dielectric.settings import require_between
from ase_ead.engines import folder as run_folder
from ase_ead.errors import EADError
from ase_ead.liquids import Liquid, build_liquid
from ase_ead.liquids.composition import Components, compose
from ase_ead.network import Evaluator, load_model
from ase_ead.workflows.run_production import Production, Progress
from ase_ead.workflows.run_results import RunResult, untrained_warning, write_results
from ase_ead.workflows.run_settings import RunSettings

__all__ = ["Progress", "RunResult", "run_liquid"]

# Compiling takes about a minute, which this many atoms times frames repay.
_COMPILE_FROM = 380 * 5000


def run_liquid(
    components: Sequence[str],
    *,
    ps: float = 200.0,
    out: str | Path | None = None,
    until_converged: bool = False,
    temperature_K: float = 300.0,
    atoms: int = 380,
    density_g_cm3: float | None = None,
    frame_interval_fs: float = 2.0,
    equilibration_ps: float = 30.0,
    eps_inf: float | None = None,
    model: str | Path | None = None,
    device: str = "cpu",
    seed: int = 0,
    overwrite: bool = False,
    progress: Callable[[Progress], None] = lambda _: None,
    notify: Callable[[str], None] = lambda _: None,
) -> RunResult:
    """Build the liquid, run `ps` of MD with the model's dipoles, and write the results to `out`.

    The options are those of `ase-ead run`. The same call resumes, and a larger `ps` extends. `notify`
    receives what the user should be told along the way. After Ctrl-C or a broken bond, the results so far
    are written before the exception goes on.
    """
    started, loaded = time.monotonic(), load_model(model)
    settings = RunSettings(
        components=compose(components, atoms),
        temperature_K=temperature_K,
        density_g_cm3=density_g_cm3,
        frame_interval_fs=frame_interval_fs,
        equilibration_ps=equilibration_ps,
        eps_inf=eps_inf,
        seed=seed,
        model=loaded.info,
    )
    require_between("--ps", ps, FEWEST_SAMPLES * frame_interval_fs / 1000, 1e7)
    frames, size = (
        round(ps * 1000 / frame_interval_fs),
        sum(len(s.numbers) * n for s, n in settings.components),
    )
    folder = settings.default_folder() if out is None else Path(out)
    loaded = run_folder.model_for(folder, model, overwrite=overwrite)
    settings = replace(settings, model=loaded.info)
    # Refuses foreign elements and devices now, and can be compiled before the liquid exists.
    early = Evaluator(loaded, Topology.from_atoms(_one_of_each(settings.components)), device)

    def begin(report: Callable[[float], None]) -> Production:
        liquid = build_liquid(
            components,
            atoms=atoms,
            temperature_K=temperature_K,
            density_g_cm3=density_g_cm3,
            seed=seed,
            equilibration_ps=equilibration_ps,
            progress=report,
            checkpoint=folder / run_folder.EQUILIBRATION,
        )
        run_folder.start_anew(folder, settings.stored(), loaded)
        liquid.save(folder / run_folder.LIQUID)
        production = Production(folder, settings, liquid, started)
        production.checkpoint()
        (folder / run_folder.EQUILIBRATION).unlink(missing_ok=True)
        return production

    with run_folder.locked(folder), _core_left_for_md():
        resuming = not overwrite and run_folder.holds_run(folder, settings.stored())
        if settings.untrained:
            notify(untrained_warning(settings))
        if resuming:
            state = run_folder.read_checkpoint(folder, notify)
            production = Production(folder, settings, Liquid.load(folder / run_folder.LIQUID), started)
            production.restore(state)
            notify(f"Resuming {folder} at {production.duration_ps:g} ps.")
        else:
            meanwhile = early.compile if frames * size >= _COMPILE_FROM else lambda: None
            production = _equilibrate(begin, progress, meanwhile)

        evaluator = Evaluator(loaded, Topology.from_atoms(production.liquid.atoms), device)
        if not production.failure and (frames - production.frames) * size >= _COMPILE_FROM:
            progress(Progress("Compiling the model", 0, 1))
            evaluator.compile()
        try:
            production.sample_finely(evaluator, frames, progress)
            if until_converged:
                production.converge(evaluator, progress)
        except (KeyboardInterrupt, EADError):
            if production.checkpoint() and production.frames >= FEWEST_SAMPLES:
                write_results(production, finished=False)
            raise
        production.checkpoint()
        if production.frames >= FEWEST_SAMPLES:
            result = write_results(production, finished=not production.failure)
        if production.failure:
            raise EADError(
                f"{production.failure} The {production.duration_ps:g} ps before it are kept in {folder}."
            )
        return result


def _one_of_each(components: Components) -> Atoms:
    """The liquid's molecules, far apart."""
    row = Atoms()
    for solvent, _ in components:
        molecule = Atoms(solvent.numbers, solvent.positions)
        molecule.positions[:, 0] += row.positions[:, 0].max(initial=0) - molecule.positions[:, 0].min() + 5
        row += molecule
    row.center(vacuum=5)
    row.pbc = True
    return row


def _equilibrate(
    begin: Callable[..., Production], progress: Callable[[Progress], None], meanwhile: Callable[[], None]
) -> Production:
    """Build and save the liquid in a thread, which ends at its next report if this one is interrupted."""
    abandoned = threading.Event()

    def report(fraction: float) -> None:
        if abandoned.is_set():
            raise CancelledError
        progress(Progress("Equilibrating", fraction, 1))

    report(0)
    with ThreadPoolExecutor(1) as pool:
        try:
            building = pool.submit(begin, report)
            if not wait([building], timeout=1).done:  # bad input fails sooner than this
                meanwhile()
            return building.result()
        finally:
            abandoned.set()


@contextmanager
def _core_left_for_md() -> Iterator[None]:
    """Torch's threads wait for each other, so one that shares its core with the MD would hold all back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads - 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
