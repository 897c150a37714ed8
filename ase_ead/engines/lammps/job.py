"""Running a user's LAMMPS script with the dipoles streaming."""

import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ase_ead.engines.lammps.fix import DielectricFix
from ase_ead.engines.lammps.script import MARKER, Command, Interpreter, read_script
from ase_ead.engines.results import Results
from ase_ead.errors import EADError

_MAY_RUN = ("run", "include", "if", "jump")


class LammpsError(EADError):
    """LAMMPS stopped. Unless one rank met the error `alone`, all of them raise this together."""

    def __init__(self, message: str, *, alone: bool = False) -> None:
        super().__init__(message)
        self.alone = alone


class _ScriptFix(DielectricFix):
    _option = "--elements"
    _remedy = f"put the line `{MARKER}` before the production run, after any `reset_timestep` and `timestep`"

    def _begin(self) -> None:
        """The script makes the box later."""

    def rehearse(self) -> None:
        """Refuse before the equilibration what would be refused after it."""
        self._check_box()
        types = self._gather("type")
        if self._leads:
            self._atomic_numbers(types)


def run_script(
    lmp: Any, script: Path, out: Path, temperature_K: float, *, notify: Callable[[str], None], **options: Any
) -> Results | None:
    """Run the script in `lmp` and record its production runs. The options are `DielectricFix`'s."""
    start, interpreter = production_start(read_script(script)), Interpreter(lmp, script.absolute())
    first, leads, runs = start.line if start else 1, lmp.extract_setting("world_rank") == 0, Counter[bool]()
    with _stopping(interpreter), _ScriptFix(lmp, out, temperature_K, **options) as fix:
        for command in interpreter:
            if command.name == "quit":
                _check_status(command, interpreter)
                break
            recording = interpreter.line >= first
            if command.name == "run" and leads:
                runs[recording] += 1
                if text := _notice(start, runs, recording=recording):
                    notify(f"{text} A line `{MARKER}` says where to begin instead.")
            _prepare(fix, command, interpreter, recording=recording)
            lmp.command(command.text)
            if fix.error and leads:  # after a `run 0`, which has no step to halt at
                break
    if leads and not fix.recorder:
        raise EADError(f"{script} gave no frame: it needs a `run` after line {first}, or after `{MARKER}`.")
    return fix.results


def production_start(commands: Sequence[Command]) -> Command | None:
    """The marker, or else the last `reset_timestep` or new `timestep` that has a run before and after it."""
    if marked := [command for command in commands if command.name == MARKER]:
        return marked[0]
    runs = [command.line for command in commands if command.name in _MAY_RUN]
    start, timestep = None, None
    for command in commands:
        if command.name == "reset_timestep" or (command.name == "timestep" and command.words != timestep):
            timestep = command.words if command.name == "timestep" else timestep
            start = command if runs and runs[0] < command.line < runs[-1] else start
    return start


def _notice(start: Command | None, runs: Counter[bool], *, recording: bool) -> str:
    """What to tell the user at this run, if anything. `runs` counts those recorded and those not."""
    if start and start.name == MARKER:
        return ""
    if start and not recording and runs[False] == 1:
        return f"Runs before the `{start.name}` of line {start.line} are not recorded."
    return "Several runs are recorded, any equilibration too." if recording and runs[True] == 2 else ""


def _prepare(fix: _ScriptFix, command: Command, interpreter: Interpreter, *, recording: bool) -> None:
    name, arguments = command.name, command.words[1:]
    if name == "run":
        fix.attach() if recording else fix.rehearse()
    elif name in ("clear", "replicate", "rerun"):
        fix.detach()
    elif name == "write_restart":
        fix.save()
    elif name == "restart" and arguments:
        every = interpreter.value(arguments[0])
        fix.restart_every = int(every) if every.isdecimal() else 1
    elif name == "fix" and arguments[2:3] == ["ipi"]:
        raise EADError(f"{command.place} lets i-PI move the atoms: run it with `lmp`, beside `ase-ead ipi`.")
    elif name == MARKER and command.path != interpreter.path:
        raise EADError(
            f"{command.place} has `{MARKER}`, which counts only in the main script: move it there."
        )


def _check_status(command: Command, interpreter: Interpreter) -> None:
    if any(interpreter.value(word) != "0" for word in command.words[1:]):
        raise LammpsError(f"{command.place} ends the script with `{command.text.strip()}`.")


@contextmanager
def _stopping(interpreter: Interpreter) -> Iterator[None]:
    """Turn LAMMPS's exceptions into one line, and let Ctrl-C end a run that makes no callbacks."""
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    except Exception as error:
        alone = type(error).__name__ == "MPIAbortException"
        if type(error) is not Exception and not alone:
            raise
        reason = str(getattr(error, "message", error)).partition("\n")[0]
        raise LammpsError(f"LAMMPS stopped at {interpreter.current.place}: {reason}", alone=alone) from None
    finally:
        signal.signal(signal.SIGINT, handler)
