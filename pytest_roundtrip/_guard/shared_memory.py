"""Guard the memory that processes share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from typing import Any, Final

from .._snapshot.classes import imported
from .._snapshot.model import Recording
from .patches import wrap_in_module

# On Windows, a block lives for as long as anyone has it open.
_posixshmem: Final = None if sys.platform == "win32" else import_module("_posixshmem")

Undo = Callable[[], object]


def _contents(memory: Any) -> Undo:
    with memoryview(memory) as view:
        saved = view.tobytes()

    def undo() -> None:
        with memoryview(memory) as view, view.cast("B") as raw:
            raw[:] = saved

    return undo


def _set_count(semaphore: Any, count: int) -> None:
    while semaphore._get_value() < count:
        semaphore.release()
    while semaphore._get_value() > count and semaphore.acquire(False):
        pass


def _count(semaphore: Any) -> Undo:
    return partial(_set_count, semaphore._semlock, semaphore._semlock._get_value())


# By the module and name of a class in `multiprocessing`: what saves an instance's state.
_SAVERS: Final[dict[tuple[str, str], Callable[[Any], Undo]]] = {
    ("sharedctypes", "SynchronizedBase"): lambda shared: _contents(shared.get_obj()),
    ("heap", "BufferWrapper"): lambda block: _contents(block.create_memoryview()),
    ("shared_memory", "SharedMemory"): lambda memory: _contents(memory.buf or bytearray()),
    ("synchronize", "Semaphore"): _count,
    ("synchronize", "Event"): lambda event: event.set if event.is_set() else event.clear,
}


@contextmanager
def shared_memory_kept(record: Recording) -> Iterator[None]:
    """Put back what a worker writes to memory that the original shares with it by design."""
    with ExitStack() as stack:
        for (module, name), save in _SAVERS.items():
            cls = imported(f"multiprocessing.{module}", name)
            for each in record.instances(cls) if cls else ():
                with suppress(NotImplementedError):  # macOS can't read a semaphore
                    stack.callback(save(each))
        yield


@cache
def audit_blocks() -> None:
    """Raise audit events for named blocks, as for the files that they are on Linux."""

    def open_block(real: Callable[..., int], name: str, flags: int, *mode: int, **more: int) -> int:
        sys.audit("open", _path(name), None, flags)
        return real(name, flags, *mode, **more)

    def unlink(real: Callable[[str], None], name: str) -> None:
        sys.audit("roundtrip.shm_unlink", name, _path(name))
        real(name)

    if _posixshmem:
        wrap_in_module(_posixshmem, "shm_open", open_block)
        wrap_in_module(_posixshmem, "shm_unlink", unlink)


def _path(name: str) -> str:
    return f"/dev/shm/{name.lstrip('/')}"
