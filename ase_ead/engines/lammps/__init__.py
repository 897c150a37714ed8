"""The adapter for LAMMPS. Nothing is imported here, so that its library can be loaded before numpy."""
