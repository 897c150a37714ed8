"""Where the MD process starts. LAMMPS has to be opened before numpy is imported."""

import os
import sys
from typing import Any

from ase_ead.engines.lammps.library import open_lammps
from ase_ead.errors import EADError


def main(engine: str, *arguments: str) -> None:
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # nothing that an engine prints may get among the frames
    lmp: Any = None
    try:
        if engine == "lammps":
            lmp = open_lammps(["-screen", "none", "-log", "none", "-nocite", *arguments])
    except EADError as error:
        lmp = error

    from ase_ead.workflows.run_md import serve

    serve(pipe, lmp)


if __name__ == "__main__":
    main(*sys.argv[1:])
