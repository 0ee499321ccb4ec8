"""The file of accepted findings. Every later release must read what this writes."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final, NamedTuple

from .._errors import OptionError
from .._system.files import write_atomically
from .findings import FAILURE_KINDS, Finding

FORMAT_VERSION: Final = 1


class BaselineKey(NamedTuple):
    type: str
    attribute: str
    kind: str
    serializer: str
    stored: bool = False  # it covers only stored files

    def __str__(self) -> str:
        what = ".".join(filter(None, self[:2]))
        where = ", in a stored file" if self.stored else ""
        return f"{self.kind} of {what} under {self.serializer}{where}"


def key_of(finding: Finding) -> BaselineKey:
    return BaselineKey(
        *finding._detail.cause, finding.kind, finding.serializer, finding._detail.stored
    )


def read(path: Path) -> set[BaselineKey]:
    """Return the entries. Raises OptionError, with the place, if the file can't be used."""
    try:
        data = path.read_bytes()
        content = json.loads(data, object_pairs_hook=_without_repeats)
    except OSError as error:
        raise OptionError(f"can't read {path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        is_conflict = error.doc.startswith(("<<<<<<<", "=======", ">>>>>>>"), error.pos)
        why = "a merge conflict is left in it" if is_conflict else error.msg
        raise OptionError(f"{path}, line {error.lineno}, column {error.colno}: {why}") from None
    except ValueError as error:
        raise OptionError(f"{path}: {error}") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if type(version) is int and version > FORMAT_VERSION:
        raise OptionError(
            f"{path} has format version {version}, which is newer than this pytest-roundtrip "
            f"reads ({FORMAT_VERSION}); upgrade pytest-roundtrip"
        )
    if version != FORMAT_VERSION or not isinstance(content.get("accepted"), list):
        raise OptionError(
            f'{path}: expected an object with "format_version": 1 and a list "accepted"'
        )
    return {_key(entry, f"{path}, entry {n}") for n, entry in enumerate(content["accepted"], 1)}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A bad merge can join two entries into one, and the first would then be lost."""
    names = [name for name, _ in pairs]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"the key {repeated!r} is given twice in {json.dumps(pairs)[:200]}")
    return dict(pairs)


def _key(entry: object, where: str) -> BaselineKey:
    fields = BaselineKey._fields[:-1]
    if not isinstance(entry, dict) or entry.keys() - {"stored"} != set(fields):
        raise OptionError(
            f"{where}: expected the keys {', '.join(fields)}; got {json.dumps(entry)[:200]}"
        )
    for name in fields:
        if not isinstance(entry[name], str):
            raise OptionError(f"{where}: {name} must be text; got {json.dumps(entry[name])[:200]}")
    if type(stored := entry.get("stored", False)) is not bool:
        raise OptionError(f"{where}: stored must be true or false; got {json.dumps(stored)[:200]}")
    key = BaselineKey(*(entry[name].strip() for name in fields))._replace(stored=stored)
    if key.kind.lower() not in FAILURE_KINDS:
        raise OptionError(
            f"{where}: unknown kind {key.kind!r}; choose from {', '.join(FAILURE_KINDS)}"
        )
    return key._replace(kind=key.kind.lower(), serializer=key.serializer.lower())


def write(path: Path, keys: Iterable[BaselineKey]) -> None:
    """Write one entry on each line, so that a diff shows whole entries."""
    entries = ({n: v for n, v in key._asdict().items() if v is not False} for key in sorted(keys))
    lines = ",\n".join(f"  {json.dumps(entry)}" for entry in entries)
    accepted = f"[\n{lines}\n ]" if lines else "[]"
    write_atomically(
        str(path), f'{{\n "format_version": {FORMAT_VERSION},\n "accepted": {accepted}\n}}\n'
    )
