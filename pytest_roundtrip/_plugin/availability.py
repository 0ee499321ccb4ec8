"""Check the serializers and devices that the settings name."""

from .._errors import OptionError
from .._options import devices
from .._serializers import registry
from .settings import Settings, flag, ini_key


def problem(settings: Settings) -> str | None:
    """What is wrong with them, now that every conftest.py has had its say."""
    for layer, spell in ((settings.flags, flag), (settings.ini, ini_key)):
        try:
            option = "serializers"
            for name in registry.expand(layer.get(option, ())):
                registry.require(name)
            option = "devices"
            for name in layer.get(option, ()):
                _check_device(name, must_be_available=spell is flag)
        except OptionError as error:
            return f"{spell(option)}: {error}"
    if settings.scan:
        from .._scan.public_classes import exists
        from .._system.processes import can_fork

        if unknown := [package for package in settings.scan if not exists(package)]:
            return (
                f"{flag('scan')}: there is no package {unknown[0]!r}; give the name that you import"
            )
        if not can_fork():
            return f"{flag('scan')} needs fork, which this system doesn't have"
    return None


def _check_device(name: str, must_be_available: bool) -> None:
    devices.validate(name)
    # A GPU job must not pass by skipping.
    if must_be_available and (why := devices.why_unavailable(name)):
        raise OptionError(f"device {name!r} is not available: {why}")
