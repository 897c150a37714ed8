"""OpenMM in a process of its own, so that MD and the model overlap whatever the model does with the GIL.

The child runs one block of frames ahead of its reader. It ends as soon as its standard input closes,
which it also does when the parent is killed.
"""

import io
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ase_ead.dielectric.archive import Arrays, nested, section
from ase_ead.errors import EADError
from ase_ead.liquids import Dynamics, Liquid

FRICTION_PER_PS = 0.1


@contextmanager
def md_blocks(
    liquid_file: Path, state: Arrays, *, steps: range, block: int, timestep_fs: float, seed: int
) -> Iterator[Iterator[Arrays]]:
    """Blocks of the frames at `steps`, going on from `state`, whose "step" says where it stands.

    A block has "steps", "positions", "charge_dipoles" and the "state/" after it. The last block of
    dynamics that explode has "error" in place of a state.
    """
    order = {"liquid": str(liquid_file), "steps": [steps.start, steps.stop, steps.step], "block": block}
    order |= {"timestep_fs": timestep_fs, "seed": str(seed), **nested("state", state)}
    # The parent's import path, and a session of its own so that Ctrl-C reaches the parent only.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,
    ) as child:
        assert child.stdin and child.stdout
        pipe = child.stdout
        try:
            _send(child.stdin, order)
            yield (_receive(pipe) for _ in steps[::block])
        finally:
            child.kill()


def _send(pipe: IO[bytes], arrays: Mapping[str, Any]) -> None:
    message = io.BytesIO()
    np.savez(message, allow_pickle=False, **arrays)
    pipe.write(message.tell().to_bytes(8) + message.getvalue())
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Arrays:
    size = int.from_bytes(pipe.read(8))
    message = pipe.read(size)
    if not size or len(message) < size:
        raise EADError("The MD process died, perhaps for lack of memory; run the same command to resume.")
    return dict(np.load(io.BytesIO(message), allow_pickle=False))


def _blocks(order: Arrays) -> Iterator[Mapping[str, Any]]:
    liquid, state = Liquid.load(str(order["liquid"])), section("state", order)
    dynamics = Dynamics(
        liquid,
        timestep_fs=float(order["timestep_fs"]),
        friction_per_ps=FRICTION_PER_PS,
        seed=int(order["seed"]),
    )
    if now := int(state["step"]):
        dynamics.restore(state)
    steps, block = range(*order["steps"].tolist()), int(order["block"])
    for start in range(0, len(steps), block):
        frames, wanted = [], steps[start : start + block]
        try:
            for step in wanted:
                dynamics.step(step - now)
                frames.append(dynamics.positions())
                now = step
            ending: Mapping[str, Any] = nested("state", {"step": now, **dynamics.state()})
        except EADError as error:
            ending = {"error": f"After step {now}: {error}"}
        positions = np.reshape(frames, (len(frames), len(liquid.atoms), 3))
        dipoles = dynamics.charge_dipole(positions)
        yield {"steps": wanted[: len(frames)], "positions": positions, "charge_dipoles": dipoles, **ending}


def _serve() -> None:
    def leave_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    try:
        order = _receive(sys.stdin.buffer)
    except EADError:  # the parent has gone already
        return
    threading.Thread(target=leave_with_parent, daemon=True).start()
    try:
        for block in _blocks(order):
            _send(sys.stdout.buffer, block)
    except BrokenPipeError:
        os._exit(0)


if __name__ == "__main__":
    _serve()
