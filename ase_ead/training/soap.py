"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of each weight matrix's gradient covariances."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_REFRESH = 20  # steps between updates of the eigenbases


class Soap:
    """Optimises matrices. Those of one shape are stacked and treated together.

    `state` is a flat dictionary of tensors, so that a checkpoint needs no pickle.
    """

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        self._groups = defaultdict(list)
        for parameter in parameters:
            self._groups["x".join(map(str, parameter.shape))].append(parameter)
        self._weight_decay = weight_decay
        self.state = {"steps": torch.zeros((), dtype=torch.int64)}
        for shape, group in self._groups.items():
            for name in ("mean", "variance"):
                self.state[f"{shape}.{name}"] = group[0].new_zeros(len(group), *group[0].shape)
            for side, size in enumerate(group[0].shape):
                self.state[f"{shape}.covariance{side}"] = group[0].new_zeros(len(group), size, size)
                self.state[f"{shape}.basis{side}"] = torch.eye(size).to(group[0]).repeat(len(group), 1, 1)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        steps = int(self.state["steps"].add_(1))
        learning_rate *= (1 - _MEMORY**steps) ** 0.5 / (1 - _MOMENTUM**steps)
        for shape, group in self._groups.items():
            gradient = torch.stack([torch.zeros_like(p) if p.grad is None else p.grad for p in group])
            mean, variance, left, right = (
                self.state[f"{shape}.{name}"] for name in ("mean", "variance", "basis0", "basis1")
            )
            mean.lerp_(gradient, 1 - _MOMENTUM)
            variance.lerp_((left.mT @ gradient @ right).square(), 1 - _MEMORY)
            update = left @ (left.mT @ mean @ right / (variance.sqrt() + 1e-12)) @ right.mT
            torch._foreach_mul_(group, 1 - learning_rate * self._weight_decay)
            torch._foreach_add_(group, update.unbind(), alpha=-learning_rate)
            for side, (basis, g) in enumerate([(left, gradient), (right, gradient.mT)]):
                covariance = self.state[f"{shape}.covariance{side}"].baddbmm_(g, g.mT, beta=_MEMORY)
                if steps % _REFRESH == 1:
                    # One step of subspace iteration turns the basis smoothly, so the variances stay meaningful.
                    turned = covariance @ basis
                    order = (basis * turned).sum(1).argsort(descending=True)
                    variance.copy_(variance.take_along_dim(order.unsqueeze(2 - side), 1 + side))
                    basis.copy_(torch.linalg.qr(turned.take_along_dim(order[:, None], 2)).Q)
