"""A trained bond model, and its file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ase_ead.bonds.dimnn import Architecture, DIMNetwork
from ase_ead.bonds.domain import Domain
from ase_ead.bonds.graph import MoleculeGraph
from ase_ead.network.model_file import read_tensors, write_tensors

BUNDLED = Path(__file__).with_name("dimnn.safetensors")


class BondModel(nn.Module):
    """`info` holds the settings, the amount of data and the errors in kcal/mol."""

    def __init__(self, network: DIMNetwork, domain: Domain, info: dict[str, Any]) -> None:
        super().__init__()
        self.network, self.domain, self.info = network, domain, info

    def forward(self, graph: MoleculeGraph) -> Tensor:
        """(B,) in eV, all NaN if any of the geometry is outside the training range."""
        return torch.where(self.domain(graph), torch.nan, self.network(graph).sum(0))


def save_bond_model(path: str | Path, model: BondModel) -> None:
    description = {"architecture": asdict(model.network.architecture), "info": model.info}
    write_tensors(path, "bond model", model.state_dict(), description)


def load_bond_model(path: str | Path | None = None) -> BondModel:
    """A model from its file, or the bundled one."""
    tensors, description, _ = read_tensors(BUNDLED if path is None else path, "bond model", "train-bonds")
    with torch.random.fork_rng(devices=[]):
        network = DIMNetwork(Architecture(**description["architecture"]), tensors["network.coupling"])
    model = BondModel(network, Domain(), description["info"]).float().requires_grad_(False)
    model.load_state_dict(tensors)
    return model
