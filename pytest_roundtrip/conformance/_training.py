"""Every optimizer and scheduler, and `GradScaler`."""

from functools import partial
from typing import Any, Final

import torch
from torch import nn, optim
from torch.optim import lr_scheduler

from ._case import Case, Cases, here

_OPTIMIZERS: Final = (
    *("ASGD", "Adadelta", "Adafactor", "Adagrad", "Adam", "AdamW", "Adamax", "LBFGS"),
    *("Muon", "NAdam", "RAdam", "RMSprop", "Rprop", "SGD", "SparseAdam"),
)


def halving(epoch: int) -> float:
    return 0.5


_SCHEDULERS: Final[dict[str, tuple[Any, ...]]] = {
    **dict.fromkeys(("ConstantLR", "LinearLR", "PolynomialLR", "ReduceLROnPlateau"), ()),
    **dict.fromkeys(("StepLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts"), (3,)),
    **dict.fromkeys(("LambdaLR", "MultiplicativeLR"), (halving,)),
    "MultiStepLR": ([1, 2],),
    "ExponentialLR": (0.9,),
    "CyclicLR": (0.01, 0.1),
    "OneCycleLR": (0.1, 10),
}


def _step(optimizer: Any) -> Any:
    (weights,) = optimizer.param_groups[0]["params"]
    is_sparse = type(optimizer).__name__ == "SparseAdam"  # dill's copy has a class of its own

    def closure() -> Any:
        gradient = weights.detach() * 2
        weights.grad = gradient.to_sparse() if is_sparse else gradient
        return weights.detach().square().sum()

    optimizer.step(closure)
    return weights


def _optimizer(name: str = "SGD") -> Any:
    optimizer = getattr(optim, name)([nn.Parameter(torch.rand(2, 2))], lr=0.1)
    _step(optimizer)
    return optimizer


def _scheduler(name: str) -> Any:
    return getattr(lr_scheduler, name)(_optimizer(), *_SCHEDULERS[name])


def _combined(name: str) -> Any:
    optimizer = _optimizer()
    parts = [lr_scheduler.ConstantLR(optimizer), lr_scheduler.ExponentialLR(optimizer, 0.9)]
    if name == "SequentialLR":
        return lr_scheduler.SequentialLR(optimizer, parts, [1])
    return lr_scheduler.ChainedScheduler(parts)


def _advance(scheduler: Any) -> Any:
    weights = _step(scheduler.optimizer)
    scheduler.step(*[1.0] * isinstance(scheduler, lr_scheduler.ReduceLROnPlateau))
    return weights, scheduler.optimizer.param_groups[0]["lr"]


def _scale(scaler: Any) -> float:
    weights = nn.Parameter(torch.rand(2))
    scaler.scale(weights.sum()).backward()
    scaler.step(optim.SGD([weights], lr=0.1))
    scaler.update()
    return float(scaler.get_scale())


CASES: Final[Cases] = {
    **{name: Case(partial(_optimizer, name), _step, f"optim.{name}") for name in _OPTIMIZERS},
    **{name: Case(partial(_scheduler, name), _advance) for name in _SCHEDULERS},
    **{n: Case(partial(_combined, n), _advance) for n in ("SequentialLR", "ChainedScheduler")},
    "GradScaler": Case(lambda: torch.amp.GradScaler(here().type, growth_interval=1), _scale),
}
