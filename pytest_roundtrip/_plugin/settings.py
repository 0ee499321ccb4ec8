"""The run's settings: its flags and ini keys."""

from __future__ import annotations

import os
import shlex
from functools import partial
from typing import TYPE_CHECKING, Final

import pytest

from .._options import DEFAULTS, RUN_OPTIONS

if TYPE_CHECKING:
    from collections.abc import Callable
    from pathlib import Path

    from .._options.table import Layer

_SWITCHES: Final = ("strict", "new_process")
_INI_OPTIONS: Final = (*RUN_OPTIONS, "ignore")
_PATHS: Final = {
    "store_dir": "the folder of stored pickles (default: __pickles__ beside each test file)",
    "baseline": "a file of accepted findings",
}


class Settings:
    def __init__(self, flags: Layer, ini: Layer) -> None:
        self.flags, self.ini = flags, ini
        self.scan: tuple[str, ...] = ()
        self.baseline: Path | None = None
        self.updates_baseline = False
        self.store_label: str | None = None
        self.store_folder: Path | None = None
        # Under torchrun, each rank has a pytest of its own.
        self.writes_files = "WORLD_SIZE" not in os.environ or os.environ.get("RANK", "0") == "0"
        self.terminal: int | None = None  # its descriptor, which no capture redirects


KEY: Final[pytest.StashKey[Settings]] = pytest.StashKey()


def flag(name: str) -> str:
    return f"--roundtrip-{name.replace('_', '-')}"


def ini_key(name: str) -> str:
    return f"roundtrip_{name}"


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("roundtrip", "serialization round trips")
    for name, (default, text) in RUN_OPTIONS.items():
        described = f"{text} (default: {_spell(default)})"
        if name in _SWITCHES:
            group.addoption(flag(name), nargs="?", const="true", metavar="VALUE", help=described)
        else:
            group.addoption(flag(name), metavar="VALUE", help=described)
        parser.addini(ini_key(name), described, default=None)
    parser.addini(ini_key("ignore"), "attribute names and paths not to compare", default=None)
    group.addoption(flag("report"), metavar="PATH", help="write the results to this file as JSON")
    group.addoption(flag("store"), metavar="LABEL", help="record stored pickles under this label")
    group.addoption(
        flag("scan"),
        metavar="PACKAGE",
        action="append",
        help="check the instances of this package's classes that the tests build",
    )
    group.addoption(flag("update_baseline"), action="store_true", help="accept this run's findings")
    for name, text in _PATHS.items():
        group.addoption(flag(name), metavar="PATH", help=text)
        parser.addini(ini_key(name), text, default=None)


def keep_paths_from_switches(args: list[str]) -> None:
    """In `--roundtrip-strict tests/`, the path is not the switch's value."""
    for name in _SWITCHES:
        for position, argument in enumerate(args[:-1]):
            if argument == flag(name):
                try:
                    _parse({name: args[position + 1]}, flag)
                except pytest.UsageError:
                    args[position] += "=true"


def read(config: pytest.Config) -> Settings:
    for key in getattr(config, "_get_unknown_ini_keys", tuple)():
        if key.lower().startswith("roundtrip"):
            valid = ", ".join(map(ini_key, (*_INI_OPTIONS, *_PATHS)))
            raise pytest.UsageError(f"unknown ini key {key!r}; choose from {valid}")
    flags = {name: config.getoption(flag(name)) for name in RUN_OPTIONS}
    ini = {name: _ini_value(config, ini_key(name)) for name in _INI_OPTIONS}
    run = Settings(_parse(flags, flag), _parse(ini, ini_key))
    run.baseline, run.store_folder = _path(config, "baseline"), _path(config, "store_dir")
    run.updates_baseline = config.getoption(flag("update_baseline"))
    if run.updates_baseline and run.baseline is None:
        raise pytest.UsageError(f"{flag('update_baseline')} needs {flag('baseline')}=PATH")
    if (packages := config.getoption(flag("scan"))) is not None:
        run.scan = tuple(dict.fromkeys(",".join(packages).replace(",", " ").split())) or ("",)
    if (label := config.getoption(flag("store"))) is not None:
        from .._store.folder import plain_name

        try:
            run.store_label = plain_name("label", label)
        except ValueError as error:
            raise pytest.UsageError(f"{flag('store')}: {error}") from None
    if os.isatty(1) and os.environ.get("TERM") != "dumb" and not hasattr(config, "workerinput"):
        run.terminal = os.dup(1)
        config.add_cleanup(partial(os.close, run.terminal))
    return run


def _path(config: pytest.Config, name: str) -> Path | None:
    """A flag's path starts where pytest was run, and an ini key's at the ini file."""
    if given := config.getoption(flag(name)):
        return config.invocation_params.dir / os.path.expanduser(str(given))
    given = _ini_value(config, ini_key(name))
    start = config.inipath.parent if config.inipath else config.rootpath
    return start / os.path.expanduser(str(given)) if given else None


def _parse(given: dict[str, object], spell: Callable[[str], str]) -> Layer:
    if all(value is None for value in given.values()):
        return {}
    from .._errors import OptionError
    from .._options.table import parse_layer

    try:
        return parse_layer(given, spell)
    except OptionError as error:
        raise pytest.UsageError(str(error)) from None


def _ini_value(config: pytest.Config, key: str) -> object:
    # TOML has numbers, booleans and lists, but from pytest 9 a key may have only one type.
    value = getattr(getattr(config, "_inicfg", {}).get(key), "value", None)
    if value is None:
        value = config.getini(key)
    if isinstance(value, str) and key != ini_key("ignore"):  # whose paths may hold these
        value = value.partition(" #")[0].strip("'\" ")
    return None if value == "" else value


def _spell(value: object) -> str:
    if value == DEFAULTS["protocols"]:
        return "0-5"
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "false"
    return f"{value:.15g}" if isinstance(value, float) else str(value).lower()


def as_flags(settings: Settings) -> str:
    """Pasted back, these give the same run."""
    given = settings.ini | settings.flags
    shown = {name: DEFAULTS[name] for name in ("serializers", "protocols")} | given
    # As a flag, a device that is missing would be an error and not a skip.
    names = (n for n in RUN_OPTIONS if n in shown and (n != "devices" or n in settings.flags))
    return " ".join(
        flag(name) if shown[name] is True else f"{flag(name)}={shlex.quote(_spell(shown[name]))}"
        for name in names
    )
