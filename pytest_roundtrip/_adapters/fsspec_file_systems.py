"""fsspec's file systems, which Lightning's loggers and checkpoints hold."""

from typing import Any

from .._snapshot.classes import attributes
from .._snapshot.parts import Adapter, Parts


def _file_system(system: Any) -> Parts:
    """Its token is a digest of its arguments, and of the process and the thread that made it."""
    return attributes(system, without=["_fs_token_"])


ADAPTERS = {"fsspec.spec.AbstractFileSystem": Adapter(_file_system)}
