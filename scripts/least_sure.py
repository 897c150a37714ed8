"""Print the molecules on which a model expects its largest errors, as input for `sample_cells.py`."""

import argparse
from collections import defaultdict

import numpy as np
import torch
from rdkit import Chem

from ase_ead.network import load_model
from ase_ead.network.evaluator import network_for
from ase_ead.training.dataset import collate, read_examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", nargs="+", help="cells from sample_cells.py, labelled")
    parser.add_argument("--model")
    parser.add_argument("--count", type=int, default=200)
    args = parser.parse_args()
    examples, cpu = read_examples(args.labels), torch.device("cpu")
    predictor = network_for(load_model(args.model), examples[0].topology.numbers, cpu)
    variances = defaultdict(list)
    for example in examples:
        batch, topology = collate([example], cpu), example.topology
        of_atoms = predictor(batch.graph, batch.model_dipoles)[0, :, 3].numpy()
        # Each molecule has the atoms of its SMILES, in RDKit's order.
        names = {
            tuple(atom.GetAtomicNum() for atom in Chem.AddHs(Chem.MolFromSmiles(smiles)).GetAtoms()): smiles
            for smiles in example.smiles
        }
        for members in topology.molecules == np.unique(topology.molecules)[:, None]:
            variances[names[tuple(topology.numbers[members])]].append(of_atoms[members].mean())
    print(*sorted(variances, key=lambda smiles: -np.median(variances[smiles]))[: args.count], sep="\n")


if __name__ == "__main__":
    main()
