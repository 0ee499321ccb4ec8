"""Turn names, values and exceptions into one line of harmless text."""

import re
from typing import Final

_MESSAGE_WIDTH: Final = 300
# Through `type`, so that a metaclass's own attribute hooks don't run.
_read_module: Final = vars(type)["__module__"].__get__
_read_qualname: Final = vars(type)["__qualname__"].__get__


def printable(text: str) -> str:
    """Escape whatever a terminal or a CI runner would act on."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    # GitHub's runner obeys this older form of workflow command anywhere in a line.
    return text.replace("##[", "#\\x23[")


def clip(text: str, width: int) -> str:
    """Shorten from the middle, since both ends of a path or a message matter."""
    if len(text) <= width:
        return text
    tail = (width - 3) // 2
    return f"{text[: width - 3 - tail]}...{text[len(text) - tail :]}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def module_of(cls: type) -> str:
    try:
        module = _read_module(cls)
    except AttributeError:
        return "builtins"
    return module if isinstance(module, str) else "builtins"


def type_name(cls: type) -> str:
    module, name = module_of(cls), str(_read_qualname(cls))
    return name if module == "builtins" or name.startswith(f"{module}.") else f"{module}.{name}"


def short_name(qualified: str) -> str:
    return qualified.rpartition(".")[2]


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<unprintable message>"


def describe_error(error: BaseException) -> str:
    message = _shortened(" ".join(message_of(error).split()))
    name = type(error).__name__
    return f"{name}: {message}" if message else name


def _shortened(message: str) -> str:
    """A long error is mostly general advice. What matters is where it names a part of the code."""
    if len(message) <= _MESSAGE_WIDTH:
        return message
    first, *others = re.split(r"(?<=[.!?]) ", re.sub(r"\x1b\[[\d;]*m", "", message))
    specific = next((s for s in others if re.search(r"\w (error|Error): .*\w\.\w", s)), None)
    if specific is None:
        return clip(message, _MESSAGE_WIDTH)
    return f"{clip(first, _MESSAGE_WIDTH // 3)} ... {clip(specific, _MESSAGE_WIDTH)}"
