"""Recording from a `lammps` object. Run it in this folder, with `python` or `mpirun -n 2 python`."""

from ase_ead.engines.lammps.library import close_lammps, open_lammps

lmp = open_lammps(["-log", "none"])  # or your own lammps.lammps()
lmp.file("water.lmp")
lmp.commands_string("""
    timestep 0.5
    velocity all create 300 1 mom yes loop geom
    fix bath all nvt temp 300 300 10000
    run 200
""")

from ase_ead import DielectricFix  # noqa: E402

with DielectricFix(lmp, "water-attached", temperature_K=300) as fix:
    lmp.command("run 200")
if fix.results:  # on rank 0
    print(fix.results)
if __name__ == "__main__":
    close_lammps(lmp)
