"""Independent replicas, advanced in rounds on local processes or a Dask cluster.

A task gets a replica's whole state and returns one stretch. Only this process writes, and only a finished
stretch, so a task that is run twice or never ends changes nothing.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ase_ead.chemistry import Topology
from ase_ead.dielectric.accumulator import FEWEST_SAMPLES
from ase_ead.dielectric.archive import Arrays
from ase_ead.dielectric.spectrum import Static
from ase_ead.engines import folder as names
from ase_ead.engines.record import Record
from ase_ead.liquids import Liquid
from ase_ead.liquids.md_settings import MDSettings
from ase_ead.network import Evaluator, Model
from ase_ead.network.model_file import model_from_bytes
from ase_ead.workflows.pool import completed
from ase_ead.workflows.run_inputs import require_engine
from ase_ead.workflows.run_production import Notify, Production, Progress, known_well, needed_ps
from ase_ead.workflows.run_settings import RunSettings
from ase_ead.workflows.run_stretch import Stretch, joined, stretches

# Atoms times beads times MD steps in a task: 20 ps of 380 atoms, a few minutes on a core.
ROUND_SIZE = 380 * 40_000
_SHORTEST_COARSE_ROUND_PS = 5.0


def pooled(replicas: list[Production], kind: Callable[[Production], Record]) -> Record:
    """One record of all replicas, with the first one's history."""
    record = replicas[0].settings.record(replicas[0].eps_inf)
    record.restore(kind(replicas[0]).state())
    for other in replicas[1:]:
        record.merge(kind(other))
    return record


def advance(
    model: bytes, device: str, compiled: bool, liquid: Liquid, settings: MDSettings, md: Arrays, steps: range
) -> Stretch:
    """A worker's task."""
    evaluator = Evaluator(model_from_bytes(model), Topology.from_atoms(liquid.atoms), device)
    if compiled:
        evaluator.compile()
    require_engine(settings.engine)
    with stretches(evaluator, liquid, settings, md, steps=steps, fine=True) as coming:
        return joined(list(coming))


@dataclass(kw_only=True)
class Replicas:
    """Replica 1 lives in `folder` itself, and the others below it. `members` holds those that have begun."""

    folder: Path
    settings: RunSettings
    model_file: names.ModelFile
    device: str
    scheduler: str | None
    jobs: int | None
    started: float
    progress: Callable[[Progress], None]
    members: dict[int, Production] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.model_file.model

    def in_order(self) -> list[Production]:
        return [self.members[number] for number in sorted(self.members)]

    def resume(self, notify: Notify) -> None:
        for number, folder in {1: self.folder, **names.replica_folders(self.folder)}.items():
            if names.has_begun(folder):
                self.members[number] = Production.resume(
                    folder, self.settings.of(number), self.started, notify
                )

    def build(self, count: int, begin_first: Callable[[Liquid], Production]) -> None:
        """Equilibrate those that are missing. A density that has to be simulated is replica 1's for all."""
        if 1 not in self.members and self.settings.simulates_density:
            self._build([1], begin_first, count)
        self._build([n for n in range(1, count + 1) if n not in self.members], begin_first, count)

    def _build(self, numbers: list[int], begin_first: Callable[[Liquid], Production], count: int) -> None:
        def keep(number: int, liquid: Liquid) -> None:
            built[number] = liquid
            if number == 1:
                self.members[1] = begin_first(built.pop(1))
            while built and 1 in self.members:  # the folder is not ours before replica 1 is in it
                number, liquid = built.popitem()
                folder = self.folder / names.REPLICAS / str(number)
                self.members[number] = Production.begin(
                    folder, self.settings.of(number), liquid, self.started
                )
            self.progress(Progress("Equilibrating", len(self.members) / count, 1))

        built: dict[int, Liquid] = {}
        shared = self.members and self.settings.simulates_density
        density = self.members[1].liquid.density_g_cm3 if shared else self.settings.density_g_cm3
        tasks = {number: (replace(self.settings.of(number), density_g_cm3=density),) for number in numbers}
        if tasks:
            self.progress(Progress("Equilibrating", len(self.members) / count, 1))
            self._each(RunSettings.build, tasks, keep)

    def sample_finely(self, frames: int, *, compiled: bool) -> None:
        """Run until each has that many frames."""
        interval_ps = self.settings.frame_interval_fs / 1000

        def watch() -> None:
            done = sum(min(member.frames, frames) for member in self.members.values())
            total = frames * len(self.members)
            self.progress(Progress("Running", done * interval_ps, total * interval_ps, self._static()))

        while steps := self._wanted(lambda member: member.fine_steps(frames)):
            self._round(steps, watch, fine=True, compiled=compiled)

    def converge(self) -> None:
        """Run on, sampling coarsely, until the pooled static ε is known to 5 %."""

        def lengths() -> tuple[float, float, Static]:
            static, done = self._static(), sum(member.duration_ps for member in self.members.values())
            assert static
            return done, needed_ps(static, done), static

        def watch() -> None:
            self.progress(Progress("Converging", *lengths()))

        interval_ps = self.settings.coarse_stride * self.settings.timestep_fs / 1000
        while (steps := self._wanted(Production.coarse_steps)) and not known_well((now := lengths())[2]):
            each_ps = max(min(now[1] - now[0], now[0]) / len(steps), _SHORTEST_COARSE_ROUND_PS)
            self._round(
                {n: s[: math.ceil(each_ps / interval_ps)] for n, s in steps.items()}, watch, fine=False
            )

    def _static(self) -> Static | None:
        enough = any(member.frames >= FEWEST_SAMPLES for member in self.members.values())
        return pooled(self.in_order(), lambda member: member.model).running_static() if enough else None

    def _wanted(self, steps_of: Callable[[Production], range]) -> dict[int, range]:
        """Each replica's next task. Coarse frames cost little beside their MD, so they get more steps."""
        wanted = {number: steps_of(member) for number, member in self.members.items()}
        most = ROUND_SIZE // (len(self.members[1].liquid.atoms) * self.settings.beads)
        return {
            number: steps[: max(1, most * (1 if steps.step == self.settings.stride else 4) // steps.step)]
            for number, steps in wanted.items()
            if steps
        }

    def _round(
        self, steps: dict[int, range], watch: Callable[[], None], *, fine: bool, compiled: bool = False
    ) -> None:
        def keep(number: int, stretch: Stretch) -> None:
            self.members[number].record(stretch, fine=fine)
            self.members[number].checkpoint()
            watch()

        shared: Iterable[Any] = self.model_file.contents, self.device, compiled
        members = self.members
        watch()
        tasks = {
            n: (*shared, members[n].liquid, members[n].settings.md, members[n].md, steps[n]) for n in steps
        }
        self._each(advance, tasks, keep)

    def _each(
        self, function: Callable[..., Any], tasks: Mapping[int, tuple], keep: Callable[[int, Any], None]
    ) -> None:
        """A task's error is raised once the others have been kept."""
        errors = []
        with closing(completed(function, tasks, scheduler=self.scheduler, jobs=self.jobs)) as ending:
            for number, future in ending:
                if error := future.exception():
                    errors.append(error)
                else:
                    keep(number, future.result())
        if errors:
            raise errors[0]
