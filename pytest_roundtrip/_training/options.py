"""The options of `resumes` and `restarts`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Final, NamedTuple

from .._errors import OptionError, UnknownOptionError
from .._ignore import patterns
from .._options import parse
from .._options.table import Layer, parse_layer
from .._serializers.base import InlineName, Serializer
from .._system.real import os

# What stands for the serializer in a finding. None is registered, so a user's may have the name.
RESUME, RESTART, MID_SAVE = (
    InlineName.of(Serializer(name, id, id)) for name in ("resume", "restart", "mid_save")
)
_SHARED: Final = ("rtol", "atol", "ignore", "strict", "xfail", "timeout", "max_objects")
_OF_BOTH: Final = ("checkpoints", "ranks", "exact")
_OWN: Final = {"resumes": (*_OF_BOTH, "resume_ranks"), "restarts": (*_OF_BOTH, "resume", "cwd")}
_SERIALIZERS: Final = {"resumes": (RESUME,), "restarts": (RESTART, MID_SAVE)}


class TrainingOptions(NamedTuple):
    checkpoints: str | None
    ranks: int | None
    resume_ranks: list[int | None]
    exact: bool
    ignored_files: tuple[str, ...]
    ignored_paths: tuple[str, ...]  # those that the call itself gives
    separates_temporary_files: bool
    resume: Any
    cwd: Any


def split(check: str, given: Mapping[str, Any]) -> tuple[Layer, TrainingOptions]:
    """Return the options that any check has, and those of a training run alone."""
    for name in given:
        if name not in (valid := (*_OWN[check], *_SHARED)):
            raise UnknownOptionError(
                f"unknown option {name!r} for {check}; choose from {', '.join(valid)}"
            )
    files, paths = _split_ignore(given.get("ignore"))
    layer = parse_layer({n: given[n] for n in _SHARED if n in given} | {"ignore": paths})
    # What a marker or a flag may say about round trips doesn't apply.
    layer |= {"serializers": _SERIALIZERS[check], "compare": "all", "raises": None, "match": None}
    ranks, later = given.get("ranks"), given.get("resume_ranks")
    if ranks is None and later is not None:
        raise OptionError("resume_ranks: needs ranks=, the number for the first run")
    ranks = None if ranks is None else _count("ranks", ranks)
    counts: list[int | None] = [ranks]
    if later is not None:
        is_several = isinstance(later, Iterable) and not isinstance(later, str)
        several = (list(later) if is_several else []) or [later]
        counts = list(dict.fromkeys(_count("resume_ranks", each) for each in several))
    if type(exact := given.get("exact", True)) is not bool:
        raise OptionError(f"exact: expected True or False; got {exact!r}")
    if not isinstance(cwd := given.get("cwd"), str | os.PathLike | None):
        raise OptionError(f"cwd: expected the path of a folder; got {cwd!r}")
    pattern = None if given.get("checkpoints") is None else _pattern(given["checkpoints"])
    own = pattern, ranks, counts, exact, files, tuple(paths), check == "restarts"
    return layer, TrainingOptions(*own, given.get("resume"), cwd)


def _split_ignore(value: Any) -> tuple[tuple[str, ...], list[str]]:
    """Return the entries that may name a file, and those that may name a part."""
    files, paths = list[str](), list[str]()
    for entry in (
        value if isinstance(value, list | tuple | set | frozenset) else filter(None, [value])
    ):
        if (
            isinstance(entry, str)
            and re.search(r"[\[(]", entry)
            and entry.startswith(("result", "*["))
        ):
            paths += patterns(entry)
            continue
        words = re.findall(r"[^,\s]+", entry) if isinstance(entry, str) else patterns(entry)
        files += words
        for word in words:
            try:
                paths += patterns(word)
            except OptionError:
                continue
    return tuple(files), paths


def _count(name: str, value: object) -> int:
    try:
        return parse.count(value)
    except OptionError as error:
        raise OptionError(f"{name}: {error}") from None


def _pattern(value: object) -> str:
    is_relative = isinstance(value, str) and value and not os.path.isabs(value)
    if not is_relative or os.pardir in os.path.normpath(str(value)).split(os.sep):
        raise OptionError(
            f"checkpoints: expected a glob inside the folder, such as '*.pt'; got {value!r}"
        )
    return str(value).replace(os.sep, "/")
