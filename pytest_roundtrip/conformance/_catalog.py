"""All the objects, by test id."""

from typing import Final

from . import _distributions, _layers, _modules, _tensors, _training
from ._case import Cases

CASES: Final[Cases] = {
    f"{kind}.{name}": case
    for kind, cases in (
        ("tensor", _tensors.CASES),
        ("nn", _layers.CASES),
        ("module", _modules.CASES),
        ("optim", _training.CASES),
        ("distribution", _distributions.CASES),
    )
    for name, case in cases.items()
}
