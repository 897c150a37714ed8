"""Where outside programs are looked for."""

import os
import sys
from pathlib import Path


def search_path() -> str:
    """PATH, then the folder of the running Python, so that a conda environment need not be activated."""
    return os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
