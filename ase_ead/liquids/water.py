"""Flexible water models. The atoms are O, H, H."""

from ase_ead.liquids.parameters import Parameters

_KJ = 1 / 4.184

# González and Abascal, J. Chem. Phys. 135, 224516 (2011).
TIP4P_2005F = Parameters(
    name="TIP4P/2005f",
    atoms=((0.0, 3.1644, 0.7749 * _KJ), (0.5564, 0.0, 0.0), (0.5564, 0.0, 0.0)),
    morse=tuple((0, hydrogen, 432.581 * _KJ, 2.287, 0.9419) for hydrogen in (1, 2)),
    angles=((1, 0, 2, 367.810 / 2 * _KJ, 107.4),),
    sites=((0, 1, 2, 0.13194, -1.1128),),
)

# Wu, Tepper and Voth, J. Chem. Phys. 124, 024503 (2006).
SPC_FW = Parameters(
    name="SPC/Fw",
    atoms=((-0.82, 3.165492, 0.1554253), (0.41, 0.0, 0.0), (0.41, 0.0, 0.0)),
    bonds=tuple((0, hydrogen, 1059.162 / 2, 1.012) for hydrogen in (1, 2)),
    angles=((1, 0, 2, 75.90 / 2, 113.24),),
)
