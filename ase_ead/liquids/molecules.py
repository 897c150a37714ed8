"""SMILES to a molecule that the force field and the dipole model can both describe."""

import functools

from ase.units import mol
from rdkit import Chem, rdBase
from rdkit.Chem import AllChem, rdDistGeom, rdForceFieldHelpers

from ase_ead.errors import EADError

ELEMENTS = ("H", "C", "N", "O", "F", "S", "Cl")
MAX_MOLECULE_ATOMS = 150
MAX_TEXT = 1000
_FLEXIBLE = Chem.MolFromSmarts("[!D1;!H3;!X2&!r3,O&!r3]-[!D1;!H3;!X2&!r3,O&!r3]")


def parse_smiles(text: str) -> Chem.Mol | None:
    """The molecule, or None if the text is no SMILES."""
    # RDKit would read up to a space or a foreign letter, and drop the rest.
    if not text.isascii() or len(text.split()) != 1 or len(text) > MAX_TEXT:
        return None
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(text)
    return molecule


def canonical_smiles(molecule: Chem.Mol, label: str) -> str:
    """RDKit's canonical SMILES of one neutral, closed-shell molecule. Anything else is refused."""
    atoms = list(Chem.AddHs(molecule).GetAtoms())
    if len(Chem.GetMolFrags(molecule)) > 1:
        raise EADError(
            f"{label!r} is a salt or several molecules; give each neutral molecule as its own component."
        )
    if foreign := sorted({atom.GetSymbol() for atom in atoms} - set(ELEMENTS)):
        raise EADError(f"{label!r} contains {', '.join(foreign)}; use molecules of {', '.join(ELEMENTS)}.")
    if charge := Chem.GetFormalCharge(molecule):
        raise EADError(f"{label!r} is an ion of charge {charge:+d}; use neutral molecules.")
    for atom in atoms:
        where = f"{atom.GetSymbol()}{atom.GetIdx()}"
        if atom.GetNumRadicalElectrons():
            raise EADError(
                f"{label!r} is a radical at {where}; use closed-shell molecules with all hydrogens."
            )
        if atom.GetIsotope():
            raise EADError(f"{label!r} has an isotope label at {where}; only natural masses are supported.")
        # Nitro groups and sulfoxides are written with opposite charges on bonded atoms.
        if atom.GetFormalCharge() and all(
            other.GetFormalCharge() * atom.GetFormalCharge() >= 0 for other in atom.GetNeighbors()
        ):
            raise EADError(f"{label!r} is a zwitterion, charged at {where}; use its uncharged form.")
    if len(atoms) > MAX_MOLECULE_ATOMS:
        raise EADError(f"{label!r} has {len(atoms)} atoms; use molecules of at most {MAX_MOLECULE_ATOMS}.")
    plain = Chem.Mol(molecule)
    for atom in plain.GetAtoms():
        atom.SetAtomMapNum(0)
    while pair := plain.GetSubstructMatch(Chem.MolFromSmarts("[S;+,+2]-[O-]")):  # S⁺–O⁻ is S=O
        plain.GetBondBetweenAtoms(*pair).SetBondType(Chem.BondType.DOUBLE)
        for atom, change in zip(map(plain.GetAtomWithIdx, pair), (-1, 1), strict=True):
            atom.SetFormalCharge(atom.GetFormalCharge() + change)
    return Chem.CanonSmiles(Chem.MolToSmiles(plain))


def conformer(smiles: str) -> Chem.Mol:
    """The molecule with hydrogens, in the lowest of 20 conformers by MMFF94."""
    return lowest_conformer(Chem.MolFromSmiles(smiles), smiles, 20)


def lowest_conformer(molecule: Chem.Mol, label: str, tries: int | None = None) -> Chem.Mol:
    """With hydrogens added. By default, stiff molecules get fewer tries than flexible ones, which get 20."""
    molecule = Chem.AddHs(molecule)
    tries = tries or min(20, 2 ** len(molecule.GetSubstructMatches(_FLEXIBLE)))
    with rdBase.BlockLogs():
        if not rdDistGeom.EmbedMultipleConfs(molecule, numConfs=tries, randomSeed=1):
            raise EADError(
                f"No three-dimensional structure fits {label!r}; check its rings and stereocentres."
            )
        results = rdForceFieldHelpers.MMFFOptimizeMoleculeConfs(molecule, maxIters=2000)
    return Chem.Mol(molecule, confId=min(range(len(results)), key=lambda i: results[i][1]))


@functools.cache
def estimated_molar_volume(smiles: str) -> float:
    """In cm³/mol, good to about 20 %: molecules fill some 58 % of a liquid."""
    return AllChem.ComputeMolVolume(conformer(smiles)) * mol * 1e-24 / 0.58
