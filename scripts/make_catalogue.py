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
1-propanol | CCCO | propanol; n-propanol; propan-1-ol; nPrOH
2-propanol | CC(C)O | isopropanol; isopropyl alcohol; propan-2-ol; IPA; iPrOH
1-butanol | CCCCO | butanol; n-butanol; butan-1-ol; nBuOH
tert-butanol | CC(C)(C)O | t-butanol; tert-butyl alcohol; tBuOH
1-octanol | CCCCCCCCO | octanol; n-octanol; octan-1-ol
ethylene glycol | OCCO | ethane-1,2-diol; glycol; EG
glycerol | OCC(O)CO | glycerin; glycerine
benzyl alcohol | OCc1ccccc1 | BnOH
2,2,2-trifluoroethanol | OCC(F)(F)F | trifluoroethanol; TFE
2-methoxyethanol | COCCO | methyl cellosolve
diethyl ether | CCOCC | ether; Et2O
methyl tert-butyl ether | COC(C)(C)C | MTBE
tetrahydrofuran | C1CCOC1 | THF; oxolane
1,4-dioxane | C1COCCO1 | dioxane
1,2-dimethoxyethane | COCCOC | dimethoxyethane; glyme; monoglyme; DME
anisole | COc1ccccc1 | methoxybenzene
furan | c1ccoc1 |
acetone | CC(C)=O | propanone
2-butanone | CCC(C)=O | butanone; methyl ethyl ketone; MEK
cyclohexanone | O=C1CCCCC1 |
acetophenone | CC(=O)c1ccccc1 |
benzaldehyde | O=Cc1ccccc1 |
formic acid | OC=O | HCOOH
acetic acid | CC(=O)O | AcOH
methyl acetate | COC(C)=O | MeOAc
ethyl acetate | CCOC(C)=O | EtOAc
gamma-butyrolactone | O=C1CCCO1 | butyrolactone; γ-butyrolactone; GBL
dimethyl carbonate | COC(=O)OC | DMC
propylene carbonate | CC1COC(=O)O1 |
formamide | NC=O |
N-methylformamide | CNC=O |
dimethylformamide | CN(C)C=O | N,N-dimethylformamide; DMF
dimethylacetamide | CN(C)C(C)=O | N,N-dimethylacetamide; DMA; DMAc
N-methylpyrrolidone | CN1CCCC1=O | N-methyl-2-pyrrolidone; NMP
propionitrile | CCC#N | EtCN
benzonitrile | N#Cc1ccccc1 | PhCN
nitromethane | C[N+](=O)[O-] | MeNO2
nitrobenzene | O=[N+]([O-])c1ccccc1 | PhNO2
pyridine | c1ccncc1 |
pyrrole | c1cc[nH]c1 |
aniline | Nc1ccccc1 |
triethylamine | CCN(CC)CC | TEA; Et3N
morpholine | C1COCCN1 |
dimethyl sulfoxide | CS(C)=O | dimethyl sulphoxide; DMSO
sulfolane | O=S1(=O)CCCC1 | tetramethylene sulfone
dimethyl sulfide | CSC | dimethyl sulphide; DMS
thiophene | c1ccsc1 |
carbon disulfide | S=C=S | carbon disulphide; CS2
dichloromethane | ClCCl | methylene chloride; DCM; CH2Cl2
chloroform | ClC(Cl)Cl | trichloromethane; CHCl3
carbon tetrachloride | ClC(Cl)(Cl)Cl | tetrachloromethane; CCl4
1,2-dichloroethane | ClCCCl | dichloroethane; DCE
chlorobenzene | Clc1ccccc1 | PhCl
fluorobenzene | Fc1ccccc1 | PhF
hexafluorobenzene | Fc1c(F)c(F)c(F)c(F)c1F | C6F6
pentane | CCCCC | n-pentane
hexane | CCCCCC | n-hexane
heptane | CCCCCCC | n-heptane
cyclohexane | C1CCCCC1 |
p-xylene | Cc1ccc(C)cc1 | para-xylene; 1,4-dimethylbenzene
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
