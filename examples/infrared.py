"""ASE's Infrared on water, with PySCF's dipoles and then with the model's. Only the calculator's line differs."""

from io import StringIO
from tempfile import TemporaryDirectory

from ase import Atoms
from ase.vibrations import Infrared
from pyscf import gto
from pyscf.pbc.tools.pyscf_ase import PySCF

from ase_ead import EADCalculator

KM_PER_MOL = 42.2561  # in (D/Å)² per u

water = Atoms("OH2", [[0, 0, 0], [0, 0.7705, -0.5965], [0, -0.7705, -0.5965]])
molecule = gto.M(atom=list(zip(water.symbols, water.positions, strict=True)), basis="def2-svpd", verbose=0)
molecule.stdout = StringIO()  # PySCF prints every dipole
method = molecule.RKS(xc="blyp")
method.grids.level = 1
dft = PySCF(method=method)


def vibrations(calculator):
    water.calc = calculator
    with TemporaryDirectory() as folder:
        infrared = Infrared(water, name=folder)
        infrared.run()
        return infrared.get_frequencies().real[-3:], KM_PER_MOL * infrared.intensities[-3:]


wavenumbers, reference = vibrations(dft)
_, intensities = vibrations(EADCalculator(forces=dft))  # the one change

print("cm⁻¹   PySCF   model  (km/mol)")
for row in zip(wavenumbers, reference, intensities, strict=True):
    print("{:4.0f}  {:6.1f}  {:6.1f}".format(*row))
