"""Files, iterators, digests and compressors: what each holds, read without consuming it."""

import gc
import io
import mmap
import zlib
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FrameType, FunctionType
from typing import Any, Final

from .classes import attributes
from .parts import ITEMS, OPAQUE, Adapter, Label, Parts, Text, fact

_BUFFERED: Final = (io.BufferedReader, io.BufferedWriter, io.BufferedRandom)
# A reader that seeks before each read is whole without it, so it is only a note.
_POSITION: Final = fact("position", "metadata")
_DIGEST_BYTES: Final = 32


def _below(file: Any) -> Any:
    """The next layer down, or None once the file is detached."""
    name = "buffer" if isinstance(file, io.TextIOWrapper) else "raw"
    base = next(kind for kind in (io.TextIOWrapper, *_BUFFERED) if isinstance(file, kind))
    return vars(base)[name].__get__(file)


def raw_file(file: Any) -> Any:
    """What lies under a file's text and buffer layers."""
    while issubclass(type(file), (io.TextIOWrapper, *_BUFFERED)):
        file = _below(file)
    return file


def _file(file: Any) -> Parts:
    parts, raw = attributes(file, without=["name"]), raw_file(file)
    if isinstance(file, io.TextIOWrapper):
        parts[Label("encoding")] = vars(io.TextIOWrapper)["encoding"].__get__(file)
    if type(raw) is not io.FileIO:
        return parts | {Label("buffer"): raw}
    name = getattr(raw, "name", None)
    parts |= {fact("closed"): raw.closed, fact("access"): raw.mode}
    parts[Label("name")] = None if isinstance(name, int) else name
    if not raw.closed and not raw.writable() and raw.seekable():
        with suppress(OSError):  # a text file doesn't tell while it is iterated over
            parts[_POSITION] = file.tell()
    return parts


def _mapped(memory: mmap.mmap) -> Parts:
    if memory.closed:
        return {Label("closed"): True}
    return {fact("contents"): memory[:], _POSITION: memory.tell()}


def _generator(generator: Any) -> Parts:
    frame = generator.gi_frame
    if frame is None:
        return {fact("position"): Text("finished")}
    variables = dict(frame.f_locals)
    # The iterator of a `for` loop is in no variable.
    held = gc.get_referents(generator)
    held += gc.get_referents(frame) if any(part is frame for part in held) else []
    loops = {id(part): part for part in held if issubclass(type(part), Iterator)}
    return {
        fact("code"): Text(generator.gi_code.co_name),
        fact("position"): Text(f"step {frame.f_lasti}"),
        fact("variables"): variables,
        fact("loops"): list(loops.values()),
    }


def held_by_iterator(iterator: Any) -> Parts:
    """For one of Python's own that can't be pickled, as `itertools`'s can't from Python 3.14."""
    held = gc.get_referents(iterator)
    parts: Parts = {ITEMS: [p for p in held if type(p) not in (type, FrameType, CodeType)]}
    if type(iterator).__name__ in ("count", "repeat"):
        repeated = repr(held[-1]) if type(iterator).__name__ == "repeat" else ""
        return parts | {fact("position"): Text(repr(iterator).replace(repeated, "", 1))}
    return parts | OPAQUE  # how far it has got


def _digest(digest: Any) -> Parts:
    running = digest.copy()
    text = running.hexdigest() if digest.digest_size else running.hexdigest(_DIGEST_BYTES)
    return {Label("name"): digest.name, fact("digest so far"): text}


def _compressor(compressor: Any) -> Parts:
    try:
        return {fact("pending output"): compressor.copy().flush()}
    except (ValueError, zlib.error):
        return {fact("pending output"): Text("flushed")}


def _decompressor(decompressor: Any) -> Parts:
    names = ("eof", "unused_data", "unconsumed_tail", "needs_input")
    shown = {Label(n): getattr(decompressor, n) for n in names if hasattr(decompressor, n)}
    return shown | OPAQUE  # its window


def _context_variable(variable: Any) -> Parts:
    return {Label("name"): variable.name, fact("value"): variable.get(None)}


def _context(context: Any) -> Parts:
    return {ITEMS: sorted(([v.name, value] for v, value in context.items()), key=lambda p: p[0])}


def _cell(cell: Any) -> Parts:
    try:
        return {Label("cell_contents"): cell.cell_contents}
    except ValueError:
        return {Label("cell_contents"): Text("<empty cell>")}


def _coroutine(coroutine: Any) -> Parts:
    functions = (p for p in gc.get_referents(coroutine) if type(p) is FunctionType)
    return {fact("code"): next(functions, None)} | OPAQUE


def _database(connection: Any) -> Parts:
    # On Python 3.14, asking one that was never opened for anything is a segfault.
    if not any(callable(p) and p is not type(connection) for p in gc.get_referents(connection)):
        return {fact("state"): Text("never opened")}
    names = ("isolation_level", "in_transaction", "row_factory", "text_factory")
    try:
        settings = {Label(name): getattr(connection, name) for name in names}
    except connection.Error:
        return {fact("state"): Text("closed")}
    return attributes(connection) | {fact("state"): Text("open")} | settings | OPAQUE  # its data


_DIGESTS: Final = (
    *("_hashlib.HASH", "_hashlib.HMAC", "_blake2.blake2b", "_blake2.blake2s"),
    *("_md5.md5", "_sha1.sha1", "_sha256.sha256", "_sha512.sha512"),
)
_DECOMPRESSORS: Final = ("zlib.Decompress", "_bz2.BZ2Decompressor", "_lzma.LZMADecompressor")

ADAPTERS: Final[dict[str, Adapter]] = {
    **{
        f"_io.{kind.__name__}": Adapter(_file, owned=False)
        for kind in (io.FileIO, io.TextIOWrapper, *_BUFFERED)
    },
    "mmap.mmap": Adapter(_mapped, owned=False),
    "generator": Adapter(_generator, owned=False),
    **dict.fromkeys(("coroutine", "async_generator"), Adapter(_coroutine, owned=False)),
    **dict.fromkeys(_DIGESTS, Adapter(_digest, complete=True)),
    "zlib.Compress": Adapter(_compressor),
    **dict.fromkeys(_DECOMPRESSORS, Adapter(_decompressor)),
    "_contextvars.ContextVar": Adapter(_context_variable, owned=False),
    "_contextvars.Context": Adapter(_context),
    "sqlite3.Connection": Adapter(_database, owned=False),
    "cell": Adapter(_cell, owned=False),
}
