"""Which molecules of a cell are of the same kind."""

from collections import Counter
from typing import NamedTuple

import networkx as nx
import numpy as np
from ase.symbols import Symbols

from ase_ead.chemistry import Topology


class Species(NamedTuple):
    """Formulas in the order of first appearance, isomers numbered, and each molecule's place among them."""

    names: list[str]
    of_molecules: np.ndarray


def find_species(topology: Topology) -> Species:
    graph = nx.Graph(topology.bonds.tolist())
    graph.add_nodes_from((atom, {"element": z}) for atom, z in enumerate(topology.numbers.tolist()))
    order = np.argsort(topology.molecules, kind="stable")
    kinds: dict[str, int] = {}
    names, of_molecules, isomers = [], [], Counter[str]()
    for atoms in np.split(order, np.cumsum(np.bincount(topology.molecules))[:-1]):
        molecule = graph.subgraph(atoms.tolist()).copy()
        key = nx.weisfeiler_lehman_graph_hash(molecule, node_attr="element", iterations=min(len(atoms), 6))
        if key not in kinds:
            kinds[key], formula = len(kinds), Symbols(topology.numbers[atoms]).get_chemical_formula()
            isomers[formula] += 1
            names.append(formula if isomers[formula] == 1 else f"{formula} #{isomers[formula]}")
        of_molecules.append(kinds[key])
    return Species(names, np.array(of_molecules))
