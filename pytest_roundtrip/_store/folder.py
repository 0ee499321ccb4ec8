"""The store on disk: `NAME/LABEL/SERIALIZER/`, each with the dump and a manifest.

docs/stored-pickles.md describes the format. Every later release must read what this writes.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from .._errors import OptionError, StoreError
from .._system import files
from .._system.real import os, shutil

FORMAT_VERSION: Final = 1
FOLDER: Final = "__pickles__"
_MANIFEST: Final = "manifest.json"
_RESULT: Final = "use.json"
_LONGEST_INLINE_RESULT: Final = 4000
_WINDOWS_DEVICES: Final = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)
_LFS_POINTER: Final = b"version https://git-lfs"


class StoredDump(NamedTuple):
    label: str
    serializer: str
    manifest: dict[str, Any]
    data: bytes
    result: dict[str, Any] | None  # of `use`


def plain_name(what: str, name: object) -> str:
    """Return the name, if every file system takes it as it is."""
    is_plain = isinstance(name, str) and re.fullmatch(r"\w([\w.+-]{0,98}[\w+-])?", name)
    if not is_plain or _WINDOWS_DEVICES.fullmatch(str(name)):
        raise OptionError(
            f"a {what} must be a plain file name of letters, digits and . + - _, such as "
            f"'model' or 'v1.4'; got {name!r}"
        )
    return str(name)


def subfolders(folder: str) -> list[str]:
    """Return their paths, without what a run left behind when it was killed."""
    return list(filter(os.path.isdir, files.visible(folder))) if os.path.isdir(folder) else []


def child(folder: str, name: str) -> str:
    """Return the path. Windows and macOS take two names that differ only in case for one."""
    path = os.path.join(folder, name)
    for other in subfolders(folder):
        if other != path and other.casefold() == path.casefold():
            raise OptionError(f"{name!r} differs only in letter case from the stored {other}")
    return path


def _checksum(value: object) -> str:
    """Hash bytes as they are, and JSON as a value, so that line endings and spacing don't count."""
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()


def _as_text(value: object, indent: int | None = 1) -> bytes:
    return (json.dumps(value, indent=indent, sort_keys=True, allow_nan=False) + "\n").encode()


def write(home: str, dump: StoredDump) -> None:
    """Write all of the dump or nothing. If another process gets there first, its dump stays."""
    name = "data.pt" if dump.serializer.startswith(("torch", "state_dict")) else "data.pkl"
    contents, manifest = {name: dump.data}, dict(dump.manifest)
    manifest |= {"format_version": FORMAT_VERSION, "file": name, "sha256": _checksum(dump.data)}
    if len(_as_text(dump.result)) > _LONGEST_INLINE_RESULT:
        contents[_RESULT] = _as_text(dump.result, None)
        manifest["use_sha256"] = _checksum(dump.result)
    else:
        manifest["use"] = dump.result
    contents[_MANIFEST] = _as_text(manifest | {"manifest_sha256": _checksum(manifest)})
    if b"\0" not in dump.data[:8000]:  # git would take it for text, and change its line endings
        contents[".gitattributes"] = f"{name} binary\n".encode()
    target = os.path.join(child(home, dump.label), dump.serializer)
    temporary = os.path.join(home, f".{os.urandom(16).hex()}.tmp")
    try:
        os.makedirs(temporary)
        for file_name, data in contents.items():
            files.write(os.path.join(temporary, file_name), data)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.rename(temporary, target)
    except OSError as error:
        if not os.path.exists(os.path.join(target, _MANIFEST)):
            raise StoreError(f"can't record in {home}: {error.strerror or error}") from None
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def dumps(home: str) -> Iterator[StoredDump]:
    """Yield all that is stored under a name, one at a time, since each holds its data."""
    for label in subfolders(home):
        yield from map(read, subfolders(label))


def read(folder: str) -> StoredDump:
    path = os.path.join(folder, _MANIFEST)
    manifest = _read_json(path)
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise StoreError(
            f"{path} has format version {version}, which is newer than this pytest-roundtrip "
            f"reads ({FORMAT_VERSION}); upgrade pytest-roundtrip"
        )
    if version is None or manifest.pop("manifest_sha256", None) != _checksum(manifest):
        raise _damaged(path, "it was edited after it was recorded")
    path = os.path.join(folder, os.path.basename(manifest["file"]))
    data = read_bytes(path)
    if _checksum(data) != manifest["sha256"]:
        data = data.replace(b"\r\n", b"\n")  # git on Windows, where .gitattributes was lost
    if _checksum(data) != manifest["sha256"]:
        raise _damaged(path, "its checksum differs")
    result = manifest.get("use")
    if "use_sha256" in manifest:
        result = _read_json(path := os.path.join(folder, _RESULT))
        if _checksum(result) != manifest["use_sha256"]:
            raise _damaged(path, "its checksum differs")
    label = os.path.basename(os.path.dirname(folder))
    return StoredDump(label, manifest["serializer"], manifest, data, result)


def read_bytes(path: str) -> bytes:
    try:
        data = files.read(path)
    except FileNotFoundError:
        raise StoreError(f"{path} is missing") from None
    except OSError as error:
        raise StoreError(f"{path} can't be read: {error.strerror}") from None
    if data.startswith(_LFS_POINTER):
        raise StoreError(f"{path} is a Git LFS pointer, and not the file; run `git lfs pull`")
    return data


def _read_json(path: str) -> Any:
    try:
        return json.loads(read_bytes(path))
    except ValueError as error:
        raise _damaged(path, f"it is not JSON: {error}") from None


def _damaged(path: str, why: str) -> StoreError:
    return StoreError(f"{path} is damaged: {why}. Restore it from version control.")
