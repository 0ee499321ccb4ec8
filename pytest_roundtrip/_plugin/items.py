"""Make one item for each serializer and device."""

from typing import Final, NamedTuple

import pytest

from .._errors import NothingToRunError, OptionError
from .._options import devices
from .._options.merge import Layers
from .._options.table import Layer, parse_layer
from . import settings

SERIALIZER: Final = "_roundtrip_serializer"
DEVICE: Final = "roundtrip_device"


class Plan(NamedTuple):
    serializers: tuple[str, ...]
    devices: tuple[str, ...]


def marker_layers(node: pytest.Item) -> tuple[Layer, ...]:
    layers = []
    # pytest lists a `pytest.param`'s markers after the function's, though they are closer.
    closest = set(map(id, getattr(getattr(node, "callspec", None), "marks", ())))
    for marker in sorted(node.iter_markers("roundtrip"), key=lambda m: id(m) not in closest):
        if marker.args:
            raise OptionError(
                f"the roundtrip marker takes only keyword options, got {marker.args!r}"
            )
        layers.append(parse_layer(marker.kwargs))
    return tuple(layers)


def plan(node: pytest.Item, wants_device: bool) -> Plan:
    """Raises OptionError, which setup reports for this test alone."""
    run = node.config.stash[settings.KEY]
    layers = Layers(marker_layers(node), run.flags, run.ini)
    names = layers.devices() if wants_device else ()
    for name in names:
        devices.validate(name)
    return Plan(layers.serializers() if layers.test else (), names)


def parametrize(metafunc: pytest.Metafunc) -> None:
    try:
        serializers, names = plan(metafunc.definition, DEVICE in metafunc.fixturenames)
    except OptionError:
        return
    if serializers:
        metafunc.fixturenames.append(SERIALIZER)
        metafunc.parametrize(SERIALIZER, serializers)
    if names and not _is_parametrized_by_hand(metafunc):
        # A wider scope makes pytest reorder the tests, so it is only for a fixture that needs it.
        fixtures = (defined[-1] for defined in getattr(metafunc, "_arg2fixturedefs", {}).values())
        is_shared = any(DEVICE in f.argnames and f.scope != "function" for f in fixtures)
        metafunc.parametrize(DEVICE, names, scope="session" if is_shared else "function")


def confirm(item: pytest.Item) -> None:
    """A marker on a `pytest.param`, or from a hook, comes after the items were made."""
    serializers, names = plan(item, DEVICE in getattr(item, "fixturenames", ()))
    serializer, device = parameter(item, SERIALIZER), parameter(item, DEVICE)
    if serializer and serializer not in serializers:
        raise NothingToRunError(f"this item's marker names only {', '.join(serializers)}")
    if device and device not in names and any("devices" in one for one in marker_layers(item)):
        raise NothingToRunError(f"this item's marker names only {', '.join(names)}")


def _is_parametrized_by_hand(metafunc: pytest.Metafunc) -> bool:
    return any(
        DEVICE in str(mark.args[:1]) for mark in metafunc.definition.iter_markers("parametrize")
    )


def parameter(item: pytest.Item, name: str) -> str | None:
    value = getattr(getattr(item, "callspec", None), "params", {}).get(name)
    return value if value is None or isinstance(value, str) else str(value)


def annotate(item: pytest.Item) -> None:
    uses_fixture = "roundtrip" in getattr(item, "fixturenames", ())
    if uses_fixture and not item.get_closest_marker("roundtrip"):
        item.add_marker("roundtrip")  # only so that `-m roundtrip` selects it
    for name in (SERIALIZER, DEVICE):
        if value := parameter(item, name):
            # Hypothesis lets one method run on several instances only if it sees this marker.
            item.add_marker(pytest.mark.parametrize(name, [value]))
