"""What the option `compare` looks at, of the original and of each copy."""

from collections.abc import Callable
from typing import Any

from .. import _libraries
from .._errors import OptionError
from .._text import type_name


def view_for(mode: str) -> Callable[[Any], object]:
    if mode == "weights":
        return _libraries.load("torch.training").weights  # type: ignore[no-any-return]
    return (lambda obj: obj) if mode == "all" else lambda _: None


def require_viewable(obj: object, mode: str) -> None:
    if mode == "weights" and not (
        _libraries.is_imported("torch") and _libraries.load("torch.training").has_weights(obj)
    ):
        raise OptionError(
            'compare="weights" needs a module, an exported program, or a dict of those or of '
            f"tensors; got a {type_name(type(obj))}"
        )
