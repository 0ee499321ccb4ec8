"""Pickle a mock as a new one that answers alike. The calls that it has had stay behind."""

import sys
from types import FunctionType
from typing import Any

from .._snapshot.classes import mro
from .._text import module_of


def _is_mock(obj: object) -> bool:
    return any(base.__name__ == "NonCallableMock" for base in mro(type(obj)))


def reduction(obj: Any) -> Any:
    """Return how to make it again, or None if it is no mock."""
    if type(obj) is FunctionType and _is_mock(inner := vars(obj).get("mock")):  # from autospec
        return _as_function, (inner, obj.return_value, obj.side_effect)  # type: ignore[attr-defined]
    if not _is_mock(obj):
        return None
    kind = next(base for base in mro(type(obj))[1:] if module_of(base).endswith("mock"))
    state = vars(obj)
    children = {n: child for n, child in state["_mock_children"].items() if _is_mock(child)}
    own = {n: v for n, v in state.items() if not n.startswith(("_mock_", "_spec_", "assert_"))}
    # A special method, or a PropertyMock, is set on the class that each mock has to itself.
    special = {n: v for n, v in vars(type(obj)).items() if _is_mock(v) or type(v) is FunctionType}
    settings = {name: state.get(f"_mock_{name}") for name in ("wraps", "name")}
    settings["spec"] = state.get("_mock_methods")
    answers = {"side_effect": state.get("_mock_side_effect")}
    default = sys.modules[module_of(kind)].DEFAULT
    if (value := state.get("_mock_return_value", default)) is not default:
        answers["return_value"] = value
    answers |= children | {name: value for name, value in own.items() if name != "method_calls"}
    return _new, (kind, settings), (answers, special, state.get("_spec_class")), None, None, _set


def _new(kind: Any, settings: dict[str, Any]) -> Any:
    return kind(**settings)


def _set(mock: Any, state: tuple[dict[str, Any], dict[str, Any], type | None]) -> None:
    answers, special, vars(mock)["_spec_class"] = state
    for name, value in answers.items():
        setattr(mock, name, value)
    for name, value in special.items():
        setattr(type(mock), name, value)


def _as_function(mock: Any, return_value: object, side_effect: object) -> Any:
    mock.return_value, mock.side_effect = return_value, side_effect
    return lambda *arguments, **keywords: mock(*arguments, **keywords)
