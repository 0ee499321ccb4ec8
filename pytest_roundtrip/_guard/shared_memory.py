"""Put back what a worker writes to memory that the original shares with it by design."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Final

from .._snapshot.classes import imported
from .._snapshot.model import Recording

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
    with ExitStack() as stack:
        for (module, name), save in _SAVERS.items():
            cls = imported(f"multiprocessing.{module}", name)
            for each in record.instances(cls) if cls else ():
                with suppress(NotImplementedError):  # macOS can't read a semaphore
                    stack.callback(save(each))
        yield
