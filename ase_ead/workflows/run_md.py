"""The MD engine in a process of its own, so that MD and the model overlap whatever either does with the GIL.

The child runs one block of frames ahead of its reader. It ends, with whatever it started, as soon as its
standard input closes, which it also does when the parent is killed.
"""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np

from ase_ead.dielectric.archive import Arrays, nested, section
from ase_ead.errors import EADError
from ase_ead.liquids import Dynamics, Liquid
from ase_ead.liquids.lammps_dynamics import LammpsDynamics
from ase_ead.liquids.md_settings import FRICTION_PER_PS, EngineError, MDSettings

# The model needs the other cores, and a lone Open MPI process would leave shared memory behind when killed.
_ALONE = {"OMP_NUM_THREADS": "1", "OMPI_MCA_btl": "self", "OMPI_MCA_pml": "ob1"}


@contextmanager
def md_blocks(
    liquid: Liquid, settings: MDSettings, state: Arrays, *, steps: range, block: int
) -> Iterator[Iterator[Arrays]]:
    """Blocks of the frames at `steps`, going on from `state`, whose "step" says where it stands.

    A block has "steps", "positions" (frames, beads, N, 3) and the "state/" after it. The last block of
    dynamics that explode has "error" in place of a state.
    """
    order = {"liquid": liquid.to_json().encode(), "settings": json.dumps(asdict(settings)), "block": block}
    order |= {"steps": [steps.start, steps.stop, steps.step], **nested("state", state)}
    # The parent's import path, and a session of its own so that Ctrl-C reaches the parent only.
    with (
        TemporaryDirectory() as scratch,
        subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__name__}_start", settings.engine, *settings.lammps_arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_ALONE | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": scratch},
            start_new_session=True,
        ) as child,
    ):
        assert child.stdin and child.stdout
        pipe = child.stdout
        try:
            with suppress(BrokenPipeError):  # the reader reports it
                _send(child.stdin, order | {"scratch": scratch})
            yield (_receive(pipe) for _ in steps[::block])
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            with suppress(BrokenPipeError):
                child.stdin.close()


def _send(pipe: IO[bytes], arrays: Mapping[str, Any]) -> None:
    message = io.BytesIO()
    np.savez(message, allow_pickle=False, **arrays)
    pipe.write(message.tell().to_bytes(8) + message.getvalue())
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Arrays:
    size = int.from_bytes(pipe.read(8))
    message = pipe.read(size)
    if not size or len(message) < size:
        raise EngineError("The MD process died, perhaps for lack of memory; run the same command to resume.")
    arrays = dict(np.load(io.BytesIO(message), allow_pickle=False))
    if "fault" in arrays:
        raise EngineError(str(arrays["fault"]))
    return arrays


def _dynamics(order: Arrays, lmp: Any, on_fault: Callable[[EngineError], None]) -> Any:
    liquid, state = Liquid.from_json(order["liquid"].item()), section("state", order)
    settings = MDSettings(**json.loads(str(order["settings"])))
    if not state["step"]:
        state = {"positions": liquid.atoms.positions, "velocities": liquid.atoms.get_velocities()}
    if settings.engine == "lammps":
        return LammpsDynamics(lmp, liquid, settings, state)
    if settings.engine == "ipi":
        from ase_ead.liquids.ipi_dynamics import IpiDynamics

        return IpiDynamics(liquid, settings, state, on_fault)
    dynamics = Dynamics(
        liquid,
        timestep_fs=settings.timestep_fs,
        friction_per_ps=FRICTION_PER_PS,
        seed=settings.seed,
        device=settings.device,
    )
    if "step" in state:
        dynamics.restore(state)
    return dynamics


def _blocks(order: Arrays, dynamics: Any) -> Iterator[Mapping[str, Any]]:
    steps, block, now = range(*order["steps"].tolist()), int(order["block"]), int(order["state/step"])
    for start in range(0, len(steps), block):
        frames, wanted = [], steps[start : start + block]
        try:
            for step in wanted:
                dynamics.step(step - now)
                frames.append(np.array(dynamics.positions(), ndmin=3))
                now = step
            ending: Mapping[str, Any] = nested("state", {"step": now, **dynamics.state()})
        except EngineError:
            raise
        except EADError as error:
            ending = {"error": f"After step {now}: {error}"}
        yield {"steps": wanted[: len(frames)], "positions": frames, **ending}


def serve(pipe: IO[bytes], lmp: Any) -> None:
    """The child's work. `lmp` is LAMMPS, or why it did not open, if that is the engine."""
    sending = threading.Lock()

    def send(message: Mapping[str, Any]) -> None:
        with sending, suppress(BrokenPipeError):
            _send(pipe, message)

    def report(fault: EADError) -> None:
        send({"fault": str(fault)})

    def leave_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        shutil.rmtree(str(order["scratch"]), ignore_errors=True)
        os.killpg(os.getpid(), signal.SIGKILL)

    try:
        order = _receive(sys.stdin.buffer)
    except EADError:  # the parent has gone already
        return
    (watcher := threading.Thread(target=leave_with_parent, daemon=True)).start()
    try:
        if isinstance(lmp, EADError):
            raise lmp
        for block in _blocks(order, _dynamics(order, lmp, report)):
            send(block)
    except EADError as fault:
        report(fault)
    watcher.join()
