"""DIM-NN: the energy of each bond, from a network that is trained on atomisation energies alone."""
