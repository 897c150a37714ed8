"""Model files: safetensors with a JSON description. Nothing in them is ever executed."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ase_ead.errors import EADError
from ase_ead.files import replacing
from ase_ead.huckel import GAUGE
from ase_ead.network.eadnn import Architecture, EADNetwork
from ase_ead.network.uncertainty import ErrorModel

BUNDLED = Path(__file__).with_name("eadnn.safetensors")
FORMAT = 2  # 1 had no error model, and reads as a model without one


@dataclass(frozen=True)
class ModelInfo:
    elements: list[str]
    level: str  # of the labels
    molecules: list[str]  # SMILES of the training molecules, where the labels name them
    test_errors: dict[str, float] = field(default_factory=dict)  # e·Å for each liquid, scaled to 380 atoms
    training: dict[str, Any] = field(default_factory=dict)  # the settings and the amount of data
    groups: list[str] = field(default_factory=list)  # the `atom_groups` of the training molecules
    digest: str = ""  # of the file that it was loaded from


@dataclass(frozen=True)
class Model:
    network: EADNetwork
    info: ModelInfo
    errors: ErrorModel | None = None


def save_model(path: str | Path, model: Model) -> None:
    info = {key: value for key, value in asdict(model.info).items() if key != "digest"}
    description = {"gauge": GAUGE, "architecture": asdict(model.network.architecture), "info": info}
    errors = model.errors.state_dict(prefix="errors.") if model.errors else {}
    write_tensors(path, "model", model.network.state_dict() | errors, description)


def load_model(path: str | Path | None = None) -> Model:
    """A model from its file, or the bundled one."""
    path = BUNDLED if path is None else path
    tensors, description, digest = read_tensors(path, "model")
    if description["gauge"] != GAUGE:
        raise EADError(f"{path} is in gauge {description['gauge']}, not {GAUGE}: upgrade ase-ead.")
    architecture = Architecture(**description["architecture"])
    of_errors = {name[7:]: tensors.pop(name) for name in list(tensors) if name.startswith("errors.")}
    # Building a network draws weights; the caller's seed stays as it is.
    with torch.random.fork_rng(devices=[]):
        network = EADNetwork(architecture, tensors["coupling"])
        errors = ErrorModel(architecture.channels) if of_errors else None
    for module, state in ((network, tensors), (errors, of_errors)):
        if module:
            module.float().requires_grad_(False).load_state_dict(state)
    return Model(network, ModelInfo(**description["info"], digest=digest), errors)


def model_to_bytes(model: Model) -> bytes:
    """The model's file, for a checkpoint to carry."""
    with TemporaryDirectory() as folder:
        save_model(path := Path(folder, "model"), model)
        return path.read_bytes()


def model_from_bytes(contents: bytes) -> Model:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model")).write_bytes(contents)
        return load_model(path)


def write_tensors(path: str | Path, kind: str, tensors: Mapping[str, Tensor], description: dict) -> None:
    """Write a model or a training checkpoint, with its format version and a checksum of everything."""
    contents = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps(description)
    metadata = {"kind": f"ase-ead {kind}", "format": str(FORMAT), "description": text}
    with replacing(path) as temporary:
        temporary.write_bytes(save(contents, metadata | {"sha256": _digest(contents, text)}))


def read_tensors(path: str | Path, kind: str, command: str = "train") -> tuple[dict[str, Tensor], dict, str]:
    """The tensors, description and checksum of a file from `write_tensors`, which `command` makes."""
    if not Path(path).is_file():
        raise EADError(f"The {kind} file {path} does not exist: check the path.")
    remedy = f"restore it from a copy, or make it again with `ase-ead {command} --overwrite`"
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != f"ase-ead {kind}":
                raise EADError(
                    f"{path} is not an ase-ead {kind}: give a file that `ase-ead {command}` wrote."
                )
            if metadata.get("format") not in [str(number) for number in range(1, FORMAT + 1)]:
                raise EADError(f"{path} has format {metadata.get('format')}, not {FORMAT}: upgrade ase-ead.")
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise EADError(f"{path} is damaged or not a {kind} file ({error}): {remedy}.") from error
    digest = _digest(tensors, metadata.get("description", ""))
    if digest != metadata.get("sha256"):
        raise EADError(f"{path} is damaged (its checksum does not match): {remedy}.")
    return tensors, json.loads(metadata["description"]), digest


def _digest(tensors: Mapping[str, Tensor], text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tuple(tensor.shape)}".encode() + tensor.numpy().tobytes())
    return digest.hexdigest()
