"""The EAD network, its long-range field, model files and fast evaluation."""

from ase_ead.network.evaluator import Evaluator
from ase_ead.network.model_file import Model, ModelInfo, load_model, save_model

__all__ = ["Evaluator", "Model", "ModelInfo", "load_model", "save_model"]
