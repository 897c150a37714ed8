"""From what a user types to a Solvent: the bundled catalogue first, then `chemicals` and AmberTools."""

import dataclasses
import difflib
import functools
import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

import platformdirs

from ase_ead.errors import EADError
from ase_ead.files import replacing
from ase_ead.liquids.molecules import MAX_TEXT, canonical_smiles, conformer, parse_smiles
from ase_ead.liquids.solvent import Solvent
from ase_ead.liquids.water import TIP4P_2005F

CATALOGUE = Path(__file__).with_name("catalogue.json")
VERSION = 1
_RECIPE = 2  # raise it when `new_solvent` gives other parameters, so that cached ones are made again


def write_solvents(path: Path, solvents: list[Solvent]) -> None:
    """The format of the catalogue and of the cache: one solvent a line."""
    lines = ",\n".join(json.dumps(dataclasses.asdict(s), separators=(",", ":")) for s in solvents)
    with replacing(path) as temporary:
        temporary.write_text(f'{{"version":{VERSION},"solvents":[\n{lines}\n]}}\n')


def read_solvents(path: Path) -> list[Solvent]:
    try:
        data = json.loads(path.read_text())
        if data["version"] != VERSION:
            raise ValueError(data["version"])
        return [Solvent.from_dict(entry) for entry in data["solvents"]]
    except (ValueError, KeyError, TypeError) as error:
        raise EADError(f"{path} is damaged or of another version; delete it to have it rebuilt.") from error


@functools.cache
def catalogue() -> Mapping[str, Solvent]:
    """The bundled solvents by name."""
    return MappingProxyType({solvent.name: solvent for solvent in read_solvents(CATALOGUE)})


def new_solvent(smiles: str) -> Solvent:
    """Parameterise a canonical SMILES and look up what has been measured."""
    # Imported here: ParmEd and the tables of `chemicals` take seconds that the catalogue does not need.
    from ase_ead.liquids import amber, measured

    molecule = conformer(smiles)
    return Solvent(
        smiles=smiles,
        numbers=tuple(atom.GetAtomicNum() for atom in molecule.GetAtoms()),
        positions=tuple(map(tuple, molecule.GetConformer().GetPositions().round(3).tolist())),
        parameters=TIP4P_2005F if smiles == "O" else amber.gaff2(molecule),
        **measured.properties(smiles),
    )


def find_solvent(name_or_smiles: str) -> Solvent:
    """A name, alias, CAS number or SMILES. Text that is a valid SMILES is read as one: CO is methanol."""
    text = name_or_smiles.strip()
    if len(text) > MAX_TEXT:
        raise EADError(
            f"{text[:20]!r}... is too long for a name or SMILES; use at most {MAX_TEXT} characters."
        )
    names = {_plain(name): s for s in catalogue().values() for name in (s.name, *s.aliases)}
    molecule = parse_smiles(text)
    if molecule is None:
        if _plain(text) in names:
            return names[_plain(text)]
        from ase_ead.liquids.measured import smiles_for

        molecule = parse_smiles(smiles_for(text) or "") if text else None
    if molecule is None:
        close = dict.fromkeys(names[key].name for key in difflib.get_close_matches(_plain(text), names))
        remedy = f"did you mean {' or '.join(close)}?" if close else "check the spelling, or give a SMILES."
        raise EADError(f"{text!r} is neither a known name nor a valid SMILES; {remedy}")
    smiles = canonical_smiles(molecule, text)
    return next((s for s in catalogue().values() if s.smiles == smiles), None) or _cached(smiles)


def _plain(name: str) -> str:
    return re.sub(r"[\s_,-]", "", name).lower()


def _cached(smiles: str) -> Solvent:
    digest = hashlib.sha256(f"{smiles} {_RECIPE}".encode()).hexdigest()[:24]
    path = platformdirs.user_cache_path("ase-ead") / f"solvents-{VERSION}" / f"{digest}.json"
    if not path.exists():
        solvent = new_solvent(smiles)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_solvents(path, [solvent])
        except OSError as error:
            raise EADError(
                f"Cannot write to {path.parent}; set XDG_CACHE_HOME to a writable folder."
            ) from error
    return read_solvents(path)[0]
