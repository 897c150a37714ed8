"""What a run needs of LAMMPS and i-PI, and the input files that it leaves for them."""

from importlib.util import find_spec
from pathlib import Path

from ase_ead.files import replacing
from ase_ead.liquids import Liquid
from ase_ead.liquids.ipi_input import INPUT, ipi_files, new_address
from ase_ead.liquids.lammps_dynamics import lammps_program
from ase_ead.liquids.lammps_input import LammpsInput
from ase_ead.workflows.run_settings import RunSettings


def require_engine(engine: str) -> None:
    if engine == "ipi" or (engine == "lammps" and not find_spec("lammps")):
        lammps_program()


def write_inputs(folder: Path, liquid: Liquid, settings: RunSettings, frames: int) -> None:
    """They are written once and never read, so the user may change them."""
    steps = frames * settings.stride
    if settings.engine == "lammps":
        files = LammpsInput(liquid).files(settings.md, steps)
    elif settings.engine == "ipi":
        files = ipi_files(liquid, settings.md, new_address(), steps)
    else:
        return
    (folder / settings.engine).mkdir(exist_ok=True)
    for name, text in files.items():
        with replacing(folder / settings.engine / name) as temporary:
            temporary.write_text(text, encoding="utf-8")
    if settings.engine == "ipi":
        from ase_ead.engines.ipi.inputs import Input

        plain = Input.read(folder / settings.engine / INPUT)
        plain.path.unlink()
        plain.add_dipoles(plain.path, settings.frame_interval_fs)
