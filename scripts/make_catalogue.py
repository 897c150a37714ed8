"""Regenerate ase_ead/liquids/catalogue.json. Needs AmberTools: python scripts/make_catalogue.py"""

import dataclasses
import sys

from rdkit import Chem

from ase_ead.liquids.lookup import CATALOGUE, new_solvent, write_solvents

# name | SMILES | aliases. Case, spaces, hyphens and commas do not count in a name.
SOLVENTS = """
water | O | H2O
methanol | CO | MeOH; methyl alcohol
ethanol | CCO | EtOH; ethyl alcohol
acetonitrile | CC#N | MeCN; ACN
benzene | c1ccccc1 | PhH
toluene | Cc1ccccc1 | PhMe; methylbenzene
phenylacetylene | C#Cc1ccccc1 | ethynylbenzene
methyl benzoate | COC(=O)c1ccccc1 |
"""


def main() -> None:
    solvents = []
    for line in SOLVENTS.strip().splitlines():
        name, smiles, others = (column.strip() for column in line.split("|"))
        aliases = tuple(alias.strip() for alias in others.split(";") if alias)
        solvents.append(
            dataclasses.replace(new_solvent(Chem.CanonSmiles(smiles)), name=name, aliases=aliases)
        )
        print(name, solvents[-1].density_g_cm3, solvents[-1].refractive_index, file=sys.stderr)
    write_solvents(CATALOGUE, solvents)


if __name__ == "__main__":
    main()
