"""The standard library's system modules, out of reach of a test's mocks.

Each is a second instance of its module, which is not in `sys.modules` and imports only the other
second instances. So neither `mock.patch("os.fork")` nor pyfakefs changes what the plugin calls,
even if the plugin is first imported under them, and an object's hooks still get the mocks.
"""

import builtins
import sys
from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder
from importlib.util import module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, Final

__all__ = [
    "fcntl",
    "glob",
    "os",
    "pickle",
    "select",
    "shutil",
    "signal",
    "subprocess",
    "tempfile",
    "time",
]

_PRIVATE: Final = {*__all__, "genericpath", "ntpath", "posixpath", "selectors"}
# Running signal.py again would replace the enums of the public module.
_ALIASES: Final = {
    "signal": "_signal",
    "os.path": "ntpath" if sys.platform == "win32" else "posixpath",
}
_loaded: Final[dict[str, ModuleType]] = {"_signal": __import__("_signal")}


def _import(name: str, *arguments: Any) -> ModuleType:
    return _load(name) if name in _PRIVATE or name in _ALIASES else __import__(name, *arguments)


def _load(name: str) -> ModuleType:
    name = _ALIASES.get(name, name)
    if name not in _loaded:
        found = (finder.find_spec(name) for finder in (BuiltinImporter, FrozenImporter, PathFinder))
        spec = next(filter(None, found), None)
        if spec is None or spec.loader is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        _loaded[name] = module = module_from_spec(spec)
        vars(module)["__builtins__"] = own = vars(builtins) | {"__import__": _import}
        spec.loader.exec_module(module)
        own["__import__"] = __import__  # an unpickler must import the public modules
        module.__name__ = f"{__name__}.{name}"  # pyfakefs knows a module by its name
    return _loaded[name]


if TYPE_CHECKING:
    import fcntl
    import glob
    import os
    import pickle
    import select
    import shutil
    import signal
    import subprocess
    import tempfile
    import time
else:
    _public_path = sys.modules["os.path"]
    os = _load("os")
    sys.modules["os.path"] = _public_path  # os.py puts its own there
    if sys.platform == "win32":  # elsewhere the two already share their contents
        vars(os)["environ"] = sys.modules["os"].environ
    fcntl = None if sys.platform == "win32" else _load("fcntl")
    pickle, select, shutil, signal = map(_load, ("pickle", "select", "shutil", "signal"))
    glob, subprocess, tempfile, time = map(_load, ("glob", "subprocess", "tempfile", "time"))
