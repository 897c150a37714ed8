"""Time the bundled model through each interface, beside MACE's dipole model on the same frames."""

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.io
import numpy as np
import torch
from ase import Atoms
from ase.build import molecule

from ase_ead import DielectricAccumulator, EADCalculator
from ase_ead.chemistry import Topology
from ase_ead.liquids import Dynamics, build_liquid
from ase_ead.network import Evaluator, Model, load_model


def milliseconds(task: Callable[[], object], count: int, repeats: int = 5) -> float:
    """The median time of a task, for each of its `count` items."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        task()
        seconds.append(time.perf_counter() - start)
    return 1e3 * float(np.median(seconds)) / count


def trajectory(name: str, count: int) -> list[Atoms]:
    liquid = build_liquid([name], equilibration_ps=2)
    dynamics, frames = Dynamics(liquid), []
    for _ in range(count):
        dynamics.step(4)
        frames.append(Atoms(liquid.atoms.numbers, dynamics.positions(), cell=dynamics.cell, pbc=True))
        frames[-1].set_velocities(dynamics.state()["velocities"])
    return frames


def stream(frames: list[Atoms], model: Model) -> Callable[[], object]:
    evaluator = Evaluator(model, Topology.from_atoms(frames[0]))
    evaluator.compile()
    positions, cells = np.array([a.positions for a in frames]), np.array([a.cell.array for a in frames])
    return lambda: evaluator.predict(positions, cells)


def streamed(frames: list[Atoms]) -> float:
    return milliseconds(stream(frames, load_model()), len(frames))


def estimate_overhead(frames: list[Atoms]) -> float:
    """The share of time that the error estimate adds, from runs with and without it in turn."""
    full, bare = stream(frames, load_model()), stream(frames, replace(load_model(), errors=None))
    return float(np.median([milliseconds(full, 1, 1) / milliseconds(bare, 1, 1) for _ in range(15)])) - 1


def calculator(frames: list[Atoms], method: str) -> float:
    call = getattr(EADCalculator(), method)
    return milliseconds(lambda: [call(atoms) for atoms in frames], len(frames), 3)


def mace(python: str, frames: list[Atoms]) -> float:
    with TemporaryDirectory() as folder:
        ase.io.write(path := Path(folder, "frames.extxyz"), frames)
        command = [python, str(Path(__file__).with_name("mace_peer.py")), str(path)]
        parameters, seconds = subprocess.run(command, capture_output=True, check=True).stdout.split()[-2:]
    print(f"MACE has {int(parameters)} parameters", file=sys.stderr)
    return 1e3 * float(seconds)


def process_seconds(*arguments: str) -> float:
    return milliseconds(
        lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True), 1000, 3
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "liquids", nargs="*", default=["methanol", "benzene", "water", "1-octanol", "methyl benzoate"]
    )
    parser.add_argument("--mace-python", required=True, help="the Python of an environment with mace-torch")
    args = parser.parse_args()
    print(f"Milliseconds per frame on {torch.get_num_threads()} threads\n")
    print(
        "| Liquid | Atoms | MACE | Streamed | Ratio | `get_dipole_moment` | `get_dipole_current` | `get_born_charges` |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for name in args.liquids:
        frames = trajectory(name, 64)
        ours, peer = streamed(frames), mace(args.mace_python, frames[:24])
        calls = [
            calculator(frames[:count], f"get_{what}")
            for what, count in (("dipole_moment", 32), ("dipole_current", 16), ("born_charges", 3))
        ]
        figures = " | ".join(f"{value:.3g}" for value in (peer, ours, peer / ours, *calls))
        print(f"| {name} | {len(frames[0])} | {figures} |", flush=True)

    print(f"\nThe error estimate adds {estimate_overhead(frames):.1%} for {name}")
    for repeat, count in ((1, 32), ((2, 2, 1), 8), ((3, 2, 2), 4), ((5, 5, 4), 1), ((7, 6, 6), 1)):
        large = [atoms.repeat(repeat) for atoms in frames[:count]]
        cost = milliseconds(stream(large, load_model()), count * len(large[0]), 3)
        print(f"{name}, {len(large[0])} atoms: {1e3 * cost:.1f} µs an atom")
    singles = [molecule("C6H6") for _ in range(20)]
    for seed, atoms in enumerate(singles):
        atoms.rattle(0.02, seed=seed)
    Evaluator(load_model(), Topology.from_atoms(singles[0])).compile()
    print(f"One benzene molecule: {calculator(singles, 'get_dipole_moment'):.1f} ms")
    first = (
        "import ase.build, ase_ead; ase_ead.EADCalculator().get_dipole_moment(ase.build.molecule('CH3OH'))"
    )
    times = map(process_seconds, ["-c", "-c", "-mase_ead"], ["import torch", first, "--help"])
    print(
        "In a new process: `import torch` {:.2f} s, a first dipole {:.2f} s, `--help` {:.2f} s".format(*times)
    )
    samples = np.random.default_rng(0).normal(size=(200_000, 3))
    accumulator = DielectricAccumulator(frame_interval_fs=2.0, temperature_K=300, eps_inf=2.0)
    extend = milliseconds(lambda: accumulator.extend(samples, 4000.0), len(samples))
    add = milliseconds(lambda: [accumulator.add(sample, 4000.0) for sample in samples[:20_000]], 20_000)
    print(f"Accumulator: {1e3 / extend:,.0f} samples/s through extend, {1e3 / add:,.0f} through add")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
