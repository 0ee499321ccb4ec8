"""The transforms of `torch.distributions`."""

from typing import Any

from ..._snapshot.classes import attributes
from ..._snapshot.parts import Adapter, Label, Parts


def _transform(transform: Any) -> Parts:
    """`_inv` only caches the inverse."""
    return attributes(transform, without=["_inv"])


def _inverse(transform: Any) -> Parts:
    """Here `_inv` is the transform that is inverted, which can't be made again."""
    return _transform(transform) | {Label("_inv"): vars(transform)["_inv"]}


ADAPTERS = {
    "torch.distributions.transforms.Transform": Adapter(_transform, complete=True),
    "torch.distributions.transforms._InverseTransform": Adapter(_inverse, complete=True),
}
