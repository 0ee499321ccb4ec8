"""Classes and functions that are pickled by value: their name and their definition."""

from types import CodeType, FunctionType
from typing import Final

from .._text import type_name
from .classes import namespace
from .code import annotated
from .parts import Label, Parts, Text, fact

NAME: Final = fact("name")
# Caches and registries that Python keeps in a class.
_BOOKKEEPING: Final = frozenset(
    {"_abc_impl", "_is_protocol", "_field_defaults", "__annotate_func__"}
)
_ENUM_MEMBERS: Final = "_member_names_"


def class_parts(cls: type) -> Parts:
    # dill restores the qualified name of only some classes.
    parts: Parts = {NAME: Text(cls.__name__), Label("__bases__"): cls.__bases__}
    members = namespace(cls)
    is_enum = _ENUM_MEMBERS in members
    for name, member in members.items():
        special = name.startswith("_") and name.endswith("_")
        if name in _BOOKKEEPING or (special and (is_enum or type(member) is not FunctionType)):
            continue
        if type_name(type(member)) not in ("member_descriptor", "getset_descriptor"):
            parts[Label(name)] = member
    # Python 3.14 makes them lazily, so a class rebuilt by value holds them in another form.
    return parts | {fact("annotated names", "metadata"): " ".join(annotated(cls))}


def is_generated(function: FunctionType) -> bool:
    """Whether it was compiled from a string, and so may have been given a random name."""
    return function.__code__.co_filename.startswith("<")


def function_parts(function: FunctionType) -> Parts:
    parts: Parts = {
        NAME: Text(function.__name__),
        Label("__code__"): function.__code__,
        Label("__defaults__"): function.__defaults__,
        Label("__kwdefaults__"): function.__kwdefaults__ or None,
    }
    for position, cell in enumerate(function.__closure__ or ()):
        label = Label(f"__closure__[{position}].cell_contents")
        try:
            parts[label] = cell.cell_contents
        except ValueError:
            parts[label] = Text("<empty cell>")
    return parts | vars(function)


def code_parts(code: CodeType) -> Parts:
    return {
        fact("bytecode"): code.co_code,
        fact("constants"): code.co_consts,
        fact("names"): " ".join(code.co_names),
        fact("variables"): " ".join(code.co_varnames),
        fact("arguments"): f"{code.co_posonlyargcount}/{code.co_argcount}*{code.co_kwonlyargcount}",
    }
