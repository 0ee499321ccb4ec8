"""The program under test, a function or a command, and how a run's process calls it."""

import ast
import dis
import re
import runpy
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, Final, NamedTuple

from .._errors import OptionError
from .._snapshot.classes import mro
from .._snapshot.code import with_nested
from .._system import files
from .._system.real import os
from .._text import module_of

FOLDER, CHECKPOINT = "{folder}", "{checkpoint}"
_LAUNCHERS: Final = re.compile(r"torchrun|torch\.distributed\.(run|launch)|deepspeed|accelerate")
_SHELL_WORDS: Final = ("&&", "||", "|", ";", ">", ">>", "<", "2>&1", "&")


class Function(NamedTuple):
    train: Callable[..., Any]
    takes_a_checkpoint: bool

    @property
    def _inner(self) -> Any:
        train = self.train
        while isinstance(train, partial):
            train = train.func
        return train

    @property
    def name(self) -> str:
        return getattr(self._inner, "__name__", type(self._inner).__name__)

    @property
    def full_name(self) -> str:
        return f"{getattr(self._inner, '__module__', '')}.{self.name}"

    def imports(self) -> Iterator[str]:
        """Yield the modules that its module's globals are from, and those that it imports."""
        if not isinstance(train := self._inner, FunctionType):
            return
        for value in list(train.__globals__.values()):
            if issubclass(type(value), ModuleType):
                yield value.__name__
            elif issubclass(type(value), type):
                yield from map(module_of, mro(value))
            elif type(value) is FunctionType:
                yield str(value.__module__)
        module = ""
        for each in (each for c in with_nested(train.__code__) for each in dis.get_instructions(c)):
            if each.opname == "IMPORT_NAME":
                yield (module := each.argval)
            elif each.opname == "IMPORT_FROM":
                yield f"{module}:{each.argval}"

    def call(self, folder: str, checkpoint: str | None, _: bool) -> object:
        if self.takes_a_checkpoint:
            return self.train(Path(folder), checkpoint and Path(checkpoint))
        return self.train(Path(folder))


class Command(NamedTuple):
    name: str  # of the script, or the module
    script: str | None  # its path, or None for a module
    arguments: list[str]
    resume: list[str]
    variables: dict[str, str]
    directory: str
    path: list[str]  # for imports

    @property
    def full_name(self) -> str:
        return self.name

    @classmethod
    def parse(cls, command: Any, resume: Any, cwd: Any, folder: str) -> "Command":
        """Raises OptionError, which says what to change, if it can't be run."""
        words, later = _words("the command", command), _words("resume", resume or [])
        if not any(FOLDER in each for each in (*words, os.fspath(cwd or ""))):
            raise OptionError(
                f"the command must say where the program writes: put {FOLDER} in it, as in "
                f"--out_dir={FOLDER}, or pass cwd='{FOLDER}'"
            )
        words, later = ([w.replace(FOLDER, folder) for w in each] for each in (words, later))
        variables = {}
        while words and re.match(r"[A-Za-z_]\w*=", words[0]):
            name, _, variables[name] = words.pop(0).partition("=")
        directory = os.path.abspath(os.fspath(cwd or "").replace(FOLDER, folder))
        if not (os.path.isdir(directory) or directory.startswith(folder)):
            raise OptionError(f"cwd: there is no folder {directory!r}")
        extra = filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))
        path = [*(os.path.join(directory, each) for each in extra), *map(os.path.abspath, sys.path)]
        is_module, name, arguments = _split(words)
        script = None if is_module else _find_script(name, directory)
        path.insert(0, os.path.dirname(os.path.realpath(script)) if script else directory)
        if is_module and _module_file(name, path) is None:
            raise OptionError(f"there is no module {name!r}; pass its folder as cwd=")
        name = name if is_module else os.path.basename(name)
        return cls(name, script, arguments, later, variables, directory, path)

    @property
    def file(self) -> str:
        """The file that runs as `__main__`."""
        return self.script or _module_file(self.name, self.path) or ""

    def imports(self) -> Iterator[str]:
        """Yield the modules that its file imports, whichever way it goes."""
        with suppress(OSError, SyntaxError, ValueError):
            for each in ast.parse(files.read(self.file)).body:
                if isinstance(each, ast.Import):
                    yield from (alias.name for alias in each.names)
                elif isinstance(each, ast.ImportFrom) and not each.level:
                    yield from (f"{each.module}:{alias.name}" for alias in each.names)

    def call(self, _: str, checkpoint: str | None, is_restart: bool) -> None:
        """Do what the interpreter does with a command, which `runpy.run_path` would undo again."""
        arguments = self.arguments
        if is_restart and (checkpoint or not self.needs_a_checkpoint):
            arguments = [
                *arguments,
                *(w.replace(CHECKPOINT, checkpoint or "") for w in self.resume),
            ]
        sys.argv = [self.script or "-m", *arguments]
        sys.orig_argv = [sys.executable, *sys.argv[:1], *([] if self.script else [self.name])]
        sys.orig_argv += arguments
        sys.modules["__main__"] = main = ModuleType("__main__")
        if "__mp_main__" in sys.modules:
            sys.modules["__mp_main__"] = main
        if self.script is None:
            runpy._run_module_as_main(self.name)  # type: ignore[attr-defined]
            return
        loader = SourceFileLoader("__main__", self.script)
        vars(main).update(__file__=self.script, __loader__=loader, __cached__=None)
        exec(compile(files.read(self.script), self.script, "exec", dont_inherit=True), vars(main))

    @property
    def needs_a_checkpoint(self) -> bool:
        return any(CHECKPOINT in word for word in self.resume)


Program = Function | Command


def _words(what: str, value: object) -> list[str]:
    if isinstance(value, os.PathLike):
        value = [value]
    if isinstance(value, str):
        text = value.replace("\\\n", " ")
        try:
            return shlex.split(text.replace("\\", "\\\\") if os.sep == "\\" else text)
        except ValueError as error:
            raise OptionError(f"{what}: {str(error).lower()} in {value!r}") from None
    kinds = (str, os.PathLike, int, float)
    if not (isinstance(value, Sequence) and all(isinstance(each, kinds) for each in value)):
        raise OptionError(f"{what}: expected a string or a list of words; got {value!r}")
    return list(map(str, value))


def _split(words: list[str]) -> tuple[bool, str, list[str]]:
    """Return whether it runs a module, the name of that or of the script, and the arguments."""
    if word := next((word for word in words if word in _SHELL_WORDS), None):
        raise OptionError(f"no shell runs the command, so leave out {word} and what follows it")
    if words and re.fullmatch(r"python[\d.]*(\.exe)?", os.path.basename(words[0])):
        words = words[1:]
    words = words[1:] if words[:1] == ["-u"] else words
    is_module = words[:1] == ["-m"]
    name, *arguments = words[is_module:] or [""]
    if _LAUNCHERS.fullmatch(os.path.basename(name)):
        raise OptionError(f"leave out {name} and its own options, and pass ranks= instead")
    if not name or name.startswith("-"):
        raise OptionError(f"expected a script, or -m and a module; got {name or 'nothing'}")
    return is_module, name, arguments


def _find_script(name: str, directory: str) -> str:
    folders = list(dict.fromkeys((directory, os.getcwd())))
    paths = (os.path.abspath(os.path.join(each, os.path.expanduser(name))) for each in folders)
    if (found := next(filter(os.path.isfile, paths), None)) is None:
        where = "" if os.path.isabs(name) else f" in {' or '.join(folders)}"
        raise OptionError(f"there is no script {name!r}{where}; give its path, or pass cwd=")
    if found.endswith((".sh", ".ipynb")):
        raise OptionError(f"{name!r} is no Python script; give the command that follows `python`")
    return found


def _module_file(name: str, path: list[str]) -> str | None:
    """Find what `-m` would run, without importing it."""
    top, *parts = name.split(".")
    try:
        spec = PathFinder.find_spec(top, path) or find_spec(top)
    except (ImportError, ValueError):
        return None
    for part in (*parts, "__main__"):
        if spec and spec.submodule_search_locations is not None:
            spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
        elif part != "__main__":
            return None
    return spec.origin if spec else None
