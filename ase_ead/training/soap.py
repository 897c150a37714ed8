"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of each weight matrix's gradient covariances."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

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
        # On the parameters' device, so that a recorded `update` follows the schedule.
        self._decay, self._rate = next(iter(self._groups.values()))[0].new_zeros(2)
        self.state = {"steps": torch.zeros((), dtype=torch.int64)}
        for shape, group in self._groups.items():
            for name in ("mean", "variance"):
                self.state[f"{shape}.{name}"] = group[0].new_zeros(len(group), *group[0].shape)
            for side, size in enumerate(group[0].shape):
                self.state[f"{shape}.covariance{side}"] = group[0].new_zeros(len(group), size, size)
                self.state[f"{shape}.basis{side}"] = torch.eye(size).to(group[0]).repeat(len(group), 1, 1)

    @contextmanager
    def stepping(self, learning_rate: float) -> Iterator[None]:
        """One step. Within it, compute the gradients and call `update`."""
        steps = int(self.state["steps"].add_(1))
        learning_rate *= (1 - _MEMORY**steps) ** 0.5 / (1 - _MOMENTUM**steps)
        self._decay.fill_(1 - learning_rate * self._weight_decay)
        self._rate.fill_(learning_rate)
        yield
        if steps % _REFRESH == 1:
            self._turn_bases()

    @torch.no_grad()
    def update(self) -> None:
        for shape, group in self._groups.items():
            gradient = torch.stack([torch.zeros_like(p) if p.grad is None else p.grad for p in group])
            mean, variance, left, right = (
                self.state[f"{shape}.{name}"] for name in ("mean", "variance", "basis0", "basis1")
            )
            mean.lerp_(gradient, 1 - _MOMENTUM)
            variance.lerp_((left.mT @ gradient @ right).square(), 1 - _MEMORY)
            update = left @ (left.mT @ mean @ right / (variance.sqrt() + 1e-12)) @ right.mT
            torch._foreach_mul_(group, self._decay)
            torch._foreach_sub_(group, (self._rate * update).unbind())
            for side, g in enumerate([gradient, gradient.mT]):
                self.state[f"{shape}.covariance{side}"].baddbmm_(g, g.mT, beta=_MEMORY)

    def _turn_bases(self) -> None:
        """One step of subspace iteration turns each basis smoothly, so the variances stay meaningful."""
        for shape in self._groups:
            variance = self.state[f"{shape}.variance"]
            for side in range(2):
                basis = self.state[f"{shape}.basis{side}"]
                turned = self.state[f"{shape}.covariance{side}"] @ basis
                order = (basis * turned).sum(1).argsort(descending=True)
                variance.copy_(variance.take_along_dim(order.unsqueeze(2 - side), 1 + side))
                basis.copy_(torch.linalg.qr(turned.take_along_dim(order[:, None], 2)).Q)
