# Programs that pip cannot install. Neither is needed for the solvents of the bundled catalogue.
name: ase-ead-programs
channels:
  - conda-forge
dependencies:
  - cp2k=2024.2=openblas_nompi*  # `ase-ead label` on periodic cells
  - libint=2.9                   # that build of CP2K cannot load a later one
  - ambertools                   # force fields for other molecules
