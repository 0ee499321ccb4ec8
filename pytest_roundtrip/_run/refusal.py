"""Decide whether a failed dump is a clean refusal."""

import builtins
import dis
import re
from types import TracebackType
from typing import Final, NamedTuple

from .._attempt import entries, is_machinery
from .._diagnose.search import Culprit
from .._options.parse import Refusal
from .._snapshot.classes import find, is_native, mro, package_of
from .._snapshot.hooks import DUMP_HOOKS
from .._snapshot.traits import is_foundation
from .._text import describe_error, message_of, type_name

_MISUSE: Final = (
    r"argument|not callable|__reduce(_ex)?__|__getnewargs|must (be|return)|should return"
)


class Objection(NamedTuple):
    text: str
    names_part: bool = False  # the text opens with the part's type


def is_clean(error: BaseException, culprit: Culprit) -> bool:
    """Say whether the part's own hook refuses on purpose, or a native type does for itself."""
    cls = type(culprit.part)
    if type_name(cls) != culprit.type_name or is_foundation(cls) or _is_not_found(error):
        return False
    if isinstance(error, AssertionError):  # the hook's author thought that it can't happen
        return False
    own = [entry for entry in entries(error) if not is_machinery(entry.tb_frame)]
    if not own:
        return any(is_native(base) and not is_foundation(base) for base in mro(cls))
    is_in_a_hook = any(entry.tb_frame.f_code.co_name in DUMP_HOOKS for entry in own)
    return is_in_a_hook and _is_deliberate(error, cls)


def _is_not_found(error: BaseException) -> bool:
    """Say whether pickle failed to find a class or a function by its name."""
    lookup = r"attribute lookup|not found as|not the same object|local object|import of module"
    return bool(re.search(lookup, message_of(error)))


def names(classes: Refusal) -> str:
    return " or ".join(cls.__name__ for cls in classes)


def objection(
    error: BaseException,
    obj: object,
    culprit: Culprit,
    expected: Refusal,
    match: re.Pattern[str] | None,
) -> Objection | None:
    """Say why the refusal is not clean, or return None if it is."""
    described, message = describe_error(error), message_of(error)
    if not isinstance(error, expected):
        return Objection(
            f"refused with {described}; expected {names(expected)}; "
            f"raises={_spelling(type(error))} would accept it"
        )
    if not message.strip():
        return Objection(f"refused with a {type(error).__name__} that has no message")
    if match is not None:
        if match.search(message):
            return None
        return Objection(f"refused with {described}, which doesn't match {match.pattern!r}")
    if not culprit.is_root:
        text = f"only this part is refused, with {described}; match= can accept that"
        return Objection(f"({culprit.type_name}): {text}", names_part=True)
    if not _is_deliberate(error, type(obj)):
        hooks = (entry.tb_frame.f_code.co_name for entry in entries(error))
        hook = next((name for name in hooks if name in DUMP_HOOKS), "a pickling hook")
        return Objection(f"{hook} raised by accident: {described}; match= can accept that")
    return None


def _spelling(cls: type) -> str:
    return cls.__name__ if hasattr(builtins, cls.__name__) else type_name(cls).lstrip("_")


def _is_deliberate(error: BaseException, cls: type) -> bool:
    every, message = entries(error), message_of(error)
    own = [entry for entry in every if not is_machinery(entry.tb_frame)]
    if not own:
        # A hook that can't even be called, or that returns nonsense, leaves no frame either.
        hooks = [owner for name in DUMP_HOOKS if (owner := find(cls, name)[0])]
        return all(map(is_native, hooks)) or not re.search(_MISUSE, message)
    # A helper may raise for the hook, but a library that the hook misuses does not.
    # Deriving from `nn.Module` doesn't make all of torch a helper.
    hook_frames = (entry for entry in own if entry.tb_frame.f_code.co_name in DUMP_HOOKS)
    authors = {_package(own[0]), *map(_package, hook_frames)}
    authors.update(package_of(base) for base in mro(cls) if not is_foundation(base))
    if _raised_by_statement(every[-1]) and _package(every[-1]) in authors:
        return True
    # The hook left it to a base class, which refused.
    return bool(
        re.search(rf"can(no|')t (be )?pickle.*\b{re.escape(cls.__name__)}\b", message, re.I)
    )


def _raised_by_statement(entry: TracebackType) -> bool:
    return dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"


def _package(entry: TracebackType) -> str:
    return str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0]
