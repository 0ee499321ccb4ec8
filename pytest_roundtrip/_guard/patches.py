"""Replace a function of the standard library so that it still pickles by its name."""

from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

Around = Callable[..., Any]  # takes the real function, then the call's arguments


def _forward(*args: Any, _around: Around, **keywords: Any) -> Any:
    return _around(*args, **keywords)


def wrap_in_place(function: Any, around: Around) -> None:
    """Give a Python function another body. Whoever holds it still holds what its name gives."""
    is_wrapped = getattr(function, "__code__", None) is _forward.__code__
    if type(function) is FunctionType and not (function.__closure__ or is_wrapped):
        real = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
        real.__kwdefaults__ = function.__kwdefaults__
        function.__code__, function.__defaults__ = _forward.__code__, None
        function.__kwdefaults__ = {"_around": partial(around, real)}


def wrap_in_module(module: ModuleType, name: str, around: Around) -> Callable[[], None]:
    """Put a wrapper in a module's function's place. Returns the function that undoes it."""
    real = getattr(module, name)

    def wrapper(*args: Any, **keywords: Any) -> Any:
        return around(real, *args, **keywords)

    wrapper.__module__, wrapper.__name__, wrapper.__qualname__ = module.__name__, name, name
    setattr(module, name, wrapper)
    return partial(setattr, module, name, real)
