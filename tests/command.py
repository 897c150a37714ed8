"""Running the real command."""

import subprocess
import sys


def ase_ead(*arguments, **options):
    command = [sys.executable, "-m", "ase_ead", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
