"""dill copies a PyCapsule's address and destructor, so the copy and the original both free it.

That crashes at some later collection, long after any child has rehearsed the load.
"""

import ctypes
from typing import Any, Final

MARK: Final = b"_create_capsule"  # in what dill writes for one


class DoubleFree(BaseException):
    """Not an Exception, so that no hook swallows it."""


def _read(capsule: object, function: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object)((function, ctypes.pythonapi))(capsule)


def refuse_if_owning(obj: object) -> None:
    if type(obj).__name__ != "PyCapsule" or type(obj).__module__ != "builtins":
        return
    # One with a dotted name is imported, and not rebuilt.
    name = _read(obj, "PyCapsule_GetName", ctypes.c_char_p) or b""
    if b"." not in name and _read(obj, "PyCapsule_GetDestructor", ctypes.c_void_p):
        raise DoubleFree(
            "SIGSEGV or SIGABRT after load, predicted: dill copies the capsule's address and "
            "destructor, so its memory would be freed twice"
        )
