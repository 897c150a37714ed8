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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("liquids", nargs="*", default=["methanol", "benzene", "water", "methyl benzoate"])
    parser.add_argument("--mace-python", required=True, help="the Python of an environment with mace-torch")
    args = parser.parse_args()
    print(f"Milliseconds per frame on {torch.get_num_threads()} threads\n")
    print("| Liquid | Atoms | MACE | Streamed | Ratio | `get_dipole_moment` | `get_born_charges` |")
    print("|---|---|---|---|---|---|---|")
    for name in args.liquids:
        frames = trajectory(name, 64)
        ours, peer = streamed(frames), mace(args.mace_python, frames[:24])
        single, born = (
            calculator(frames[:32], "get_dipole_moment"),
            calculator(frames[:3], "get_born_charges"),
        )
        print(
            f"| {name} | {len(frames[0])} | {peer:.0f} | {ours:.1f} | {peer / ours:.1f} | {single:.1f} | {born:.0f} |"
        )

    print(f"\nThe error estimate adds {estimate_overhead(frames):.1%} for {name}")
    for repeat in ((2, 2, 1), (2, 2, 2), (3, 3, 2)):
        large = [atoms.repeat(repeat) for atoms in frames[:2]]
        print(f"{name}, {len(large[0])} atoms: {streamed(large):.0f} ms")
    singles = [molecule("C6H6") for _ in range(20)]
    for seed, atoms in enumerate(singles):
        atoms.rattle(0.02, seed=seed)
    print(f"One benzene molecule: {calculator(singles, 'get_dipole_moment'):.1f} ms")
    samples = np.random.default_rng(0).normal(size=(200_000, 3))
    accumulator = DielectricAccumulator(frame_interval_fs=2.0, temperature_K=300, eps_inf=2.0)
    extend = milliseconds(lambda: accumulator.extend(samples, 4000.0), len(samples))
    add = milliseconds(lambda: [accumulator.add(sample, 4000.0) for sample in samples[:20_000]], 20_000)
    print(f"Accumulator: {1e3 / extend:,.0f} samples/s through extend, {1e3 / add:,.0f} through add")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
