"""GAFF2 parameters with AM1-BCC charges, from AmberTools."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from parmed.amber import AmberParm
from rdkit import Chem

from ase_ead.errors import EADError
from ase_ead.liquids.parameters import Parameters
from ase_ead.programs import search_path

_LEAP = """source leaprc.gaff2
loadamberparams molecule.frcmod
molecule = loadmol2 molecule.mol2
saveamberparm molecule molecule.prmtop molecule.inpcrd
quit
"""
# Each command and the file it must leave. `-j 1` keeps RDKit's bond orders instead of guessing them.
# `-s 2` is GAFF2: given that name instead, some builds of parmchk2 fill in terms from the first GAFF.
_STEPS = (
    (
        "antechamber -i molecule.sdf -fi sdf -o molecule.mol2 -fo mol2 -at gaff2 -c bcc -nc 0 -j 1 -dr no",
        "mol2",
    ),
    ("parmchk2 -i molecule.mol2 -f mol2 -o molecule.frcmod -s 2", "frcmod"),
    ("tleap -f leap.in", "prmtop"),
)


def gaff2(molecule: Chem.Mol) -> Parameters:
    """Parameters for a molecule with hydrogens and a conformer."""
    with tempfile.TemporaryDirectory() as folder:
        return read_prmtop(write_prmtop(molecule, Path(folder)), molecule)


def write_prmtop(molecule: Chem.Mol, folder: Path) -> Path:
    """Run antechamber, parmchk2 and tleap in `folder`."""
    smiles = Chem.MolToSmiles(Chem.RemoveHs(molecule))
    search = search_path()
    found = [shutil.which(command.split()[0], path=search) for command, _ in _STEPS]
    if found[0] is None or None in found:
        raise EADError(
            f"{smiles} is not in the catalogue, and parameterising it needs AmberTools; "
            "install it with `conda install -c conda-forge ambertools` and put antechamber on PATH."
        )
    programs = Path(found[0]).resolve().parent
    environment = {**os.environ, "AMBERHOME": str(programs.parent), "PATH": f"{programs}{os.pathsep}{search}"}
    Chem.MolToMolFile(molecule, str(folder / "molecule.sdf"))
    (folder / "leap.in").write_text(_LEAP)
    for executable, (command, suffix) in zip(found, _STEPS, strict=True):
        program, *arguments = command.split()
        done = subprocess.run(
            [str(executable), *arguments], cwd=folder, env=environment, capture_output=True, text=True
        )
        output = folder / f"molecule.{suffix}"
        if done.returncode or not output.exists():
            said = " ".join((done.stderr or done.stdout).split())[-160:]
            raise EADError(f"AmberTools' {program} failed on {smiles} ({said}); choose another molecule.")
    if "ATTN" in (folder / "molecule.frcmod").read_text():  # parmchk2's mark on a term that it set to zero
        raise EADError(f"GAFF2 has no parameters for part of {smiles}; choose another molecule.")
    return output


def symmetrise(charges: list[float], molecule: Chem.Mol) -> list[float]:
    """Equal charges on equivalent atoms, summing to zero: antechamber rounds each to 0.001 e."""
    skeleton = Chem.RWMol(molecule)  # without bond orders and charges, so a nitro group's O are alike
    for bond in skeleton.GetBonds():
        bond.SetBondType(Chem.BondType.SINGLE)
    for atom in skeleton.GetAtoms():
        atom.SetFormalCharge(0)
    classes = np.array(Chem.CanonicalRankAtoms(skeleton, breakTies=False, includeChirality=False))
    means = np.bincount(classes, charges)[classes] / np.bincount(classes)[classes]
    return (means - means.mean()).round(12).tolist()


def read_prmtop(path: Path, molecule: Chem.Mol) -> Parameters:
    """Amber's terms as they stand, but for the charges, tleap's imprecise π, and undefined torsions.

    A dihedral angle does not exist where three of its atoms are in line, and its force diverges there.
    """
    parm = AmberParm(str(path))
    linear = {angle.atom2 for angle in parm.angles if angle.type.theteq > 170}
    charges = symmetrise([atom.charge for atom in parm.atoms], molecule)
    return Parameters(
        name="GAFF2/AM1-BCC",
        atoms=tuple(
            (charge, round(atom.sigma, 6), round(atom.epsilon, 6))
            for charge, atom in zip(charges, parm.atoms, strict=True)
        ),
        bonds=tuple((b.atom1.idx, b.atom2.idx, b.type.k, b.type.req) for b in parm.bonds),
        angles=tuple(
            (a.atom1.idx, a.atom2.idx, a.atom3.idx, a.type.k, round(a.type.theteq, 3)) for a in parm.angles
        ),
        torsions=tuple(
            (
                *(atom.idx for atom in (d.atom1, d.atom2, d.atom3, d.atom4)),
                d.type.phi_k,
                round(d.type.per),
                round(d.type.phase, 3),
            )
            for d in parm.dihedrals
            if d.type.phi_k and (d.improper or not linear & {d.atom2, d.atom3})
        ),
    )
