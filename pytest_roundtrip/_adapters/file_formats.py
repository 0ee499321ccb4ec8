"""Read a file that torch, safetensors, numpy or pickle wrote, each with that library's own call."""

import zipfile
from collections.abc import Callable
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, Final

from .._system.real import os, pickle

_LEGACY_TORCH: Final = b"\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"  # its magic number, as pickled


def reader_of(path: str) -> Callable[[str, Any], object] | None:
    """Return the function that reads it, given its path and a subclass of `Unpickler`."""
    with open(path, "rb") as file:
        head = file.read(32)
        file.seek(max(os.path.getsize(path) - 1, 0))
        is_pickle = head[:1] == b"\x80" or (file.read() == b"." and head[:1] in b"(]}c")
    if head.startswith(b"PK") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if any(name.endswith("/data.pkl") for name in names):
            return _torch
        return _numpy if all(name.endswith(".npy") for name in names) else None
    if head.startswith(b"\x93NUMPY"):
        return _numpy
    if head[8:9] == b"{" and not any(head[5:8]):
        return _safetensors
    return None if not is_pickle else _torch if _LEGACY_TORCH in head else _pickles


def _torch(path: str, unpickler: Any) -> object:
    import torch

    module = SimpleNamespace(
        __name__="pickle", Unpickler=unpickler, load=lambda f, **k: unpickler(f, **k).load()
    )
    loaded = torch.load(path, map_location="cpu", pickle_module=module, weights_only=False)
    is_scripted = type(loaded).__name__ == "RecursiveScriptModule"
    return loaded.state_dict() if is_scripted else loaded


def _numpy(path: str, _: object) -> object:
    import numpy as np

    loaded = np.load(path, allow_pickle=True)
    return dict(loaded) if isinstance(loaded, np.lib.npyio.NpzFile) else loaded


def _safetensors(path: str, _: object) -> object:
    from safetensors import safe_open

    with safe_open(path, framework="pt" if find_spec("torch") else "np") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def _pickles(path: str, unpickler: Any) -> object:
    found = []
    with open(path, "rb") as file:
        while file.peek(1):
            found.append(unpickler(file).load())
    return found[0] if len(found) == 1 else tuple(found)


def unpickler_of(is_importable: Callable[[str], bool]) -> type:
    """Return one that gives a stand-in for the classes of other modules, such as a script's."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return super().find_class(module, name) if is_importable(module) else StandIn

    return Unpickler


class StandIn:
    """Keeps whatever a pickle gives to an object."""

    def __new__(cls, *arguments: object, **keywords: object) -> "StandIn":
        made = super().__new__(cls)
        vars(made).update(keywords, **({"args": arguments} if arguments else {}))
        return made

    def __call__(self, *arguments: object) -> "StandIn":
        return StandIn(*arguments)

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if type(state) is dict else {"state": state})

    def __setitem__(self, key: object, value: object) -> None:
        vars(self).setdefault("entries", {})[key] = value

    def append(self, item: object) -> None:
        vars(self).setdefault("items", []).append(item)
