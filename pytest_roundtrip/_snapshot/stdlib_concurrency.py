"""Locks, threads, queues, pipes and shared memory: by what they hold, never by their handles."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

from .classes import attributes
from .parts import ITEMS, Adapter, Label, Parts, Text, fact

_SEMAPHORE: Final = 1  # multiprocessing's number for that kind of lock
_THREAD: Final = (
    *("_name", "_ident", "_native_id", "_handle", "_os_thread_handle", "_tstate_lock", "_started"),
    *("_is_stopped", "_stderr", "_invoke_excepthook", "_target", "_args", "_kwargs", "_context"),
)
_PROCESS: Final = (
    *("_name", "_identity", "_config", "_parent_pid", "_parent_name", "_popen", "_sentinel"),
    *("_target", "_args", "_kwargs", "_closed"),
)


def _handle(parts: Callable[[Any], Parts]) -> Adapter:
    return Adapter(parts, owned=False)


def _only(*names: str) -> Adapter:
    """These of its private attributes, and the public ones that a subclass adds."""
    return _handle(
        lambda obj: {
            Label(name): part
            for name, part in attributes(obj).items()
            if name in names or not str(name).startswith("_")
        }
    )


def _without(*names: str) -> Adapter:
    return _handle(lambda obj: attributes(obj, names))


def _simple_queue(queue: Any) -> Parts:
    held = [part for part in gc.get_referents(queue) if part is not type(queue)]
    if sys.version_info < (3, 13):  # it keeps a list, whose front has been handed out
        held = held[0][len(held[0]) - queue.qsize() :]
    return {ITEMS: held}


def _process_lock(lock: Any) -> Parts:
    native = lock._semlock
    parts: Parts = {fact("limit"): native.maxvalue}
    if native.kind == _SEMAPHORE and native.maxvalue > 1:  # being held is not a lock's state
        with suppress(NotImplementedError):  # on macOS
            parts[fact("value")] = native._get_value()
    return parts


def _process_queue(queue: Any) -> Parts:
    """Its items are in a pipe, and reading them would take them."""
    parts: Parts = {Label("_maxsize"): queue._maxsize, Label("_closed"): queue._closed}
    with suppress(NotImplementedError):  # on macOS
        parts[fact("number of items")] = queue.qsize()
    return parts


def _shared_value(shared: Any) -> Parts:
    value = shared._obj
    with suppress(AttributeError):
        return {Label("value"): value[:] if hasattr(value, "_length_") else value.value}
    return {fact("bytes"): bytes(value)}


def _shared_memory(memory: Any) -> Parts:
    return {Label("buf"): None if memory._buf is None else bytes(memory._buf)}


def _connection(connection: Any) -> Parts:
    state = attributes(connection)
    return {
        Label("readable"): state["_readable"],
        Label("writable"): state["_writable"],
        Label("closed"): state["_handle"] is None,
    }


def _socket(socket: Any) -> Parts:
    kind = Text(f"{socket.family!r} {socket.type!r}")
    return {fact("kind"): kind, Label("closed"): socket.fileno() < 0}


def _thread_local(local: Any) -> Parts:
    return dict(local.__dict__)


_HOLDS_NOTHING: Final = _handle(lambda _: {})

ADAPTERS: Final[dict[str, Adapter]] = {
    **dict.fromkeys(("_thread.lock", "_thread.RLock", "threading.Condition"), _HOLDS_NOTHING),
    "_thread._local": _handle(_thread_local),
    "threading.Thread": _without(*_THREAD),
    "_queue.SimpleQueue": Adapter(_simple_queue),
    "concurrent.futures.thread.ThreadPoolExecutor": _only("_max_workers", "_shutdown"),
    "concurrent.futures.process.ProcessPoolExecutor": _only("_max_workers"),
    "multiprocessing.pool.Pool": _only("_processes", "_state"),
    "multiprocessing.process.BaseProcess": _without(*_PROCESS),
    "multiprocessing.synchronize.SemLock": _handle(_process_lock),
    "multiprocessing.synchronize.Condition": _HOLDS_NOTHING,
    "multiprocessing.synchronize.Event": _handle(
        lambda event: {fact("is_set()"): not event._flag._semlock._is_zero()}
    ),
    "multiprocessing.queues.Queue": _handle(_process_queue),
    "multiprocessing.queues.SimpleQueue": _handle(lambda q: {fact("empty()"): q.empty()}),
    "multiprocessing.sharedctypes.SynchronizedBase": _handle(_shared_value),
    "multiprocessing.heap.BufferWrapper": _HOLDS_NOTHING,
    "multiprocessing.shared_memory.SharedMemory": _handle(_shared_memory),
    "multiprocessing.connection._ConnectionBase": _handle(_connection),
    "multiprocessing.managers.BaseProxy": _handle(
        lambda proxy: {fact("kind"): proxy._token.typeid, fact("value"): Text("in a manager")}
    ),
    "multiprocessing.context.BaseContext": _HOLDS_NOTHING,
    "_socket.socket": _handle(_socket),
    "weakref.finalize": _HOLDS_NOTHING,
}
