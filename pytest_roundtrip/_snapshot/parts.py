"""The words in which an adapter describes an object."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple


class Style(str, Enum):
    """How a part shows in a path. As a str it hashes at C speed, and labels are hashed a lot."""

    ATTRIBUTE = "attribute"  # obj.name
    FACT = "fact"  # obj, with the name in the message
    INLINE = "inline"  # no step of its own: the items of a list subclass are obj[0]
    MEMBERS = "members"  # a dict whose keys read as attributes: obj.weight
    ASPECTS = "aspects"  # more about some members, whose presence is compared elsewhere


class Label(NamedTuple):
    """A part's name. Unlike a plain attribute name, it is never taken for a cache."""

    name: str
    topic: str | None = None  # a difference here is a note on this topic
    style: Style = Style.ATTRIBUTE


def fact(name: str, topic: str | None = None) -> Label:
    return Label(name, topic, Style.FACT)


ITEMS = Label("items", style=Style.INLINE)
CLASS = Label("__class__")

Parts = dict[Any, Any]  # keyed by attribute names and Labels


class Text(str):
    """A value that is shown without quotes."""

    __slots__ = ()


# What an adapter adds where some of an object's state can't be read.
UNREAD = fact("native state", "opaque")
OPAQUE: Parts = {UNREAD: Text("unread")}
GLOBAL_GENERATOR = fact("identity", "identity")


class Unreadable(Text):
    """Stands for values that would crash whoever reads them, such as a freed storage's."""

    __slots__ = ()


class Numbers(tuple[int, ...]):
    """A shape or strides: compared and shown as one value."""

    __slots__ = ()


class Pairs:
    """A mapping's items, taken without hashing its keys again."""

    __slots__ = ("keys", "values")

    def __init__(self, keys: Iterable[object], values: Iterable[object]) -> None:
        self.keys, self.values = list(keys), list(values)


class Members(list[object]):
    """A set's items, taken without hashing them again."""


class Record(NamedTuple):
    """Parts that an adapter groups under a name of its own choosing."""

    type_name: str
    parts: Parts


class Shared(NamedTuple):
    """Stands for something of which only the sharing counts. Equal keys are one thing."""

    key: Hashable


class Probe(NamedTuple):
    """An automatic use."""

    action: str
    run: Callable[[Any], object]
    must_pass_on_original: bool = False  # on the original too
    compared: str = ""  # what to call its result, if that is text which the copy must repeat


PRINT = Probe("printing", repr)
PRINT_TRACE = Probe("printing", str, must_pass_on_original=True)


@dataclass(frozen=True)
class Adapter:
    """How the instances of one class are read. With no `parts`, the general rules read them."""

    parts: Callable[[Any], Parts] | None
    # Labels for plain attribute names, applied only when there is a difference.
    labels: Mapping[str, Label] = field(default_factory=dict)
    # Whether sharing it matters.
    mutable: bool = True
    # False where a copy may rightly share it, and all that it holds, with the original.
    owned: bool = True
    # Whether `parts` holds all that a serializer visits. If not, a use may have changed the rest.
    complete: bool = False
    # Says which instances are exceptions to `complete`.
    hides_state: Callable[[Any], bool] | None = None
    # If given, an instance that is a module's global has that name as a part.
    identity: Label | None = None
    probe: Probe | None = None
    # Replaces the name of a class that is made anew for each instance.
    type_name: str | None = None
    # Paths to the native object that this one only wraps.
    wraps: tuple[str, ...] = ()
