"""The adapter for i-PI: a force field without forces, whose extras are the dipole."""
