"""Write a file whole, or not at all."""

import errno
import os
from pathlib import Path


def _temporary(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{os.getpid()}.tmp")


def writable_path(given: str, directory: Path) -> Path:
    """Raises OSError now if `write_atomically` would later. An earlier file is left as it is."""
    path = Path(os.path.realpath(directory / os.path.expanduser(given)))
    if given.endswith(("/", os.sep)) or (path.exists() and not path.is_file()):
        raise OSError(errno.EISDIR, "it is not a regular file")
    if path.exists() and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    path.parent.mkdir(parents=True, exist_ok=True)
    _temporary(path).touch()
    _temporary(path).unlink()
    return path


def write_atomically(path: Path, text: str) -> None:
    temporary = _temporary(path)
    try:
        with temporary.open("w", encoding="ascii", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
