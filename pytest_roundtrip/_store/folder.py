"""The store on disk: `NAME/LABEL/SERIALIZER/`, each with the dump and a manifest.

docs/stored-pickles.md describes the format. Every later release must read what this writes.
"""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final, NamedTuple

from .._errors import OptionError, StoreError

FORMAT_VERSION: Final = 1
FOLDER: Final = "__pickles__"
_MANIFEST: Final = "manifest.json"
_RESULT: Final = "use.json"
_LONGEST_INLINE_RESULT: Final = 4000
_WINDOWS_DEVICES: Final = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)


class StoredDump(NamedTuple):
    """One dump."""

    label: str
    serializer: str
    manifest: dict[str, Any]
    data: bytes
    result: dict[str, Any] | None  # of `use`


def plain_name(what: str, name: object) -> str:
    """One that every file system takes as it is."""
    is_plain = isinstance(name, str) and re.fullmatch(r"\w([\w.+-]{0,98}[\w+-])?", name)
    if not is_plain or _WINDOWS_DEVICES.fullmatch(str(name)):
        raise OptionError(
            f"a {what} must be a plain file name of letters, digits and . + - _, such as "
            f"'model' or 'v1.4'; got {name!r}"
        )
    return str(name)


def subfolders(folder: Path) -> list[Path]:
    """Without what a run left behind when it was killed."""
    found = folder.iterdir() if folder.is_dir() else ()
    visible = (each for each in found if each.is_dir() and not each.name.startswith("."))
    return sorted(visible, key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(20), each.name))


def child(folder: Path, name: str) -> Path:
    """Windows and macOS would take two names that differ only in case for one."""
    for other in subfolders(folder):
        if other.name != name and other.name.casefold() == name.casefold():
            raise OptionError(f"{name!r} differs only in letter case from the stored {other}")
    return folder / name


def _checksum(value: object) -> str:
    """Of JSON as a value, so that line endings and spacing don't count."""
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()


def _as_text(value: object, indent: int | None = 1) -> bytes:
    return (json.dumps(value, indent=indent, sort_keys=True, allow_nan=False) + "\n").encode()


def write(home: Path, entry: StoredDump) -> None:
    """All or nothing. If another process gets there first, its entry stays."""
    name = "data.pt" if entry.serializer.startswith(("torch", "state_dict")) else "data.pkl"
    files, manifest = {name: entry.data}, dict(entry.manifest)
    manifest |= {"format_version": FORMAT_VERSION, "file": name, "sha256": _checksum(entry.data)}
    if len(_as_text(entry.result)) > _LONGEST_INLINE_RESULT:
        files[_RESULT], manifest["use_sha256"] = (
            _as_text(entry.result, None),
            _checksum(entry.result),
        )
    else:
        manifest["use"] = entry.result
    files[_MANIFEST] = _as_text(manifest | {"manifest_sha256": _checksum(manifest)})
    if b"\0" not in entry.data[:8000]:  # git would take it for text, and change its line endings
        files[".gitattributes"] = f"{name} binary\n".encode()
    target = child(home, entry.label) / entry.serializer
    temporary = home / f".{uuid.uuid4().hex}.tmp"
    try:
        temporary.mkdir(parents=True)
        for file_name, contents in files.items():
            with (temporary / file_name).open("xb") as file:
                file.write(contents)
                file.flush()
                os.fsync(file.fileno())
        target.parent.mkdir(exist_ok=True)
        temporary.rename(target)
    except OSError as error:
        if not (target / _MANIFEST).exists():
            raise StoreError(f"can't record in {home}: {error.strerror or error}") from None
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def entries(home: Path) -> Iterator[StoredDump]:
    """One at a time, since each holds its data."""
    for label in subfolders(home):
        for folder in subfolders(label):
            yield read(folder)


def read(folder: Path) -> StoredDump:
    path = folder / _MANIFEST
    manifest = _read_json(path)
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise StoreError(
            f"{path} has format version {version}, which is newer than this pytest-roundtrip "
            f"reads ({FORMAT_VERSION}); upgrade pytest-roundtrip"
        )
    if version is None or manifest.pop("manifest_sha256", None) != _checksum(manifest):
        raise _damaged(path, "it was edited after it was recorded")
    path = folder / Path(manifest["file"]).name
    data = read_bytes(path)
    if _checksum(data) != manifest["sha256"]:
        data = data.replace(b"\r\n", b"\n")  # git on Windows, where .gitattributes was lost
    if _checksum(data) != manifest["sha256"]:
        is_pointer = data.startswith(b"version https://git-lfs")
        raise _damaged(path, "it is a Git LFS pointer" if is_pointer else "its checksum differs")
    result = manifest.get("use")
    if "use_sha256" in manifest:
        result = _read_json(folder / _RESULT)
        if _checksum(result) != manifest["use_sha256"]:
            raise _damaged(folder / _RESULT, "its checksum differs")
    return StoredDump(folder.parent.name, manifest["serializer"], manifest, data, result)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise StoreError(f"{path} is missing") from None
    except OSError as error:
        raise StoreError(f"{path} can't be read: {error.strerror}") from None


def _read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except ValueError as error:
        raise _damaged(path, f"it is not JSON: {error}") from None


def _damaged(path: Path, why: str) -> StoreError:
    return StoreError(f"{path} is damaged: {why}. Restore it from version control.")
