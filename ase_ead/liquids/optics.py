"""The electronic permittivity ε∞, from refractive indices."""

from rdkit import Chem
from rdkit.Chem import Crippen

from ase_ead.liquids.composition import Components
from ase_ead.liquids.solvent import Solvent

_SODIUM_LINE_EV = 2.104
# Effective ultraviolet resonances in eV by kind of heavy atom; a later match overrides an earlier one.
# They reproduce the visible dispersion of alkanes, benzene and carbon disulfide.
_RESONANCES = (("*", 12.3), ("[a,$(*a),$(*=,#*a)]", 9.0), ("[$(S=C),$(C=S)]", 7.0))


def dispersion_factor(molecule: Chem.Mol) -> float:
    """(ε∞ − 1)/(n_D² − 1) = 1 − ⟨(E_D/E₀)²⟩ for one resonance E₀ per heavy atom."""
    energies = {
        atom: energy
        for pattern, energy in _RESONANCES
        for (atom,) in molecule.GetSubstructMatches(Chem.MolFromSmarts(pattern))
    }
    return 1 - sum((_SODIUM_LINE_EV / energy) ** 2 for energy in energies.values()) / len(energies)


def molar_refraction(solvent: Solvent) -> tuple[float, bool]:
    """R = (n_D² − 1)/(n_D² + 2) · M/ρ in cm³/mol, and whether it is measured rather than estimated."""
    density = solvent.density_at(solvent.refractive_index_K)
    if solvent.refractive_index is None or density is None:
        return Crippen.MolMR(Chem.MolFromSmiles(solvent.smiles)), False  # type: ignore[attr-defined]
    square = solvent.refractive_index**2
    return (square - 1) / (square + 2) * solvent.mass / density, True


def electronic_permittivity(components: Components, density_g_cm3: float) -> tuple[float, str]:
    """ε∞ and its source. Lorentz–Lorenz, (n_D² − 1)/(n_D² + 2) = Σ N R / V, then `dispersion_factor`."""
    refraction = static = mass = 0.0
    estimated = []
    for solvent, count in components:
        molar, measured = molar_refraction(solvent)
        refraction += count * molar
        static += count * molar * dispersion_factor(Chem.MolFromSmiles(solvent.smiles))
        mass += count * solvent.mass
        if not measured:
            estimated.append(solvent.name)
    filling = refraction * density_g_cm3 / mass
    origin = f"RDKit's molar refractivity for {', '.join(estimated)}" if estimated else "the measured index"
    source = f"Lorentz–Lorenz from {origin} at 589 nm, corrected for dispersion"
    return 1 + 3 * filling / (1 - filling) * static / refraction, source
