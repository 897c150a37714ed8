# LAMMPS with MPI and its Python module. Its libraries conflict with those of CP2K's and AmberTools' builds,
# so it has an environment of its own. ase-ead finds the module through `lmp` on PATH.
name: ase-ead-lammps
channels:
  - conda-forge
dependencies:
  - lammps=2025.07.22=cpu_py311*mpi_openmpi*
