"""DFT back ends, the projection of their orbitals onto the model's, and label files."""
