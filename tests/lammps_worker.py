"""LAMMPS in a process of its own, since its library has to be loaded before numpy."""

import os
import signal
from contextlib import chdir
from pathlib import Path

from ase_ead.engines.lammps.library import open_lammps

QUIET = ["-screen", "none"]


def script(folder, arguments, options):
    """The messages for the user, and the results."""
    from ase_ead.engines.lammps.job import run_script

    said = []
    with chdir(folder), open_lammps([*QUIET, *arguments]) as lmp:
        return said, run_script(lmp, Path("in.test"), Path("out"), 300, notify=said.append, **options)


def plain(folder):
    """The script as LAMMPS's own reader runs it."""
    with chdir(folder), open_lammps(QUIET) as lmp:
        lmp.file("in.test")


def attached(folder, before, after, interrupt_at=None):
    """What the commands `after` raise, what `close` raises, the last step, and the fixes that remain."""
    from ase_ead import DielectricFix

    raised = [None, None]
    with chdir(folder), open_lammps(QUIET) as lmp:
        lmp.commands_string(before)
        if interrupt_at:
            lmp.command(f"fix keyboard all external pf/callback {interrupt_at} 1")
            lmp.set_fix_external_callback(
                "keyboard", lambda _, step, *__: step and os.kill(os.getpid(), signal.SIGINT)
            )
        fix = DielectricFix(lmp, "out", 300)
        for index, action in enumerate([lambda: lmp.commands_string(after), fix.close]):
            try:
                action()
            except BaseException as error:
                raised[index] = f"{type(error).__name__}: {error}"
        return *raised, lmp.extract_global("ntimestep"), lmp.available_ids("fix")


def example(folder):
    import runpy

    with chdir(folder):
        return str(runpy.run_path("attach.py")["fix"].results)
