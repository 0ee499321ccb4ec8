"""A global that the library's code tests with `is` must come back as itself."""

import sys
import types

from support import check, only

LIBRARY = """
import dataclasses
@dataclasses.dataclass(frozen=True)
class Marker:
    name: str
UNSET, DEFAULT, METRE = Marker("unset"), Marker("default"), Marker("m")
AUTO, NOTHING = "auto!", []
class Opener:
    def __init__(self, mode):
        self.mode = mode
    def has_a_default(self):
        return DEFAULT is not None
    def is_open(self):
        is_length = self.mode is METRE or self.mode == METRE
        return is_length or self.mode is UNSET or AUTO is self.mode or self.mode is not NOTHING
"""


def test_a_global_that_the_code_tests_with_is_must_come_back_as_itself(library):
    lib = library(LIBRARY)
    for name in ("UNSET", "AUTO", "NOTHING"):
        assert f"{name} itself" in only(check(lib.Opener(getattr(lib, name)))).message
        assert check(lib.Opener(getattr(lib, name)), ignore="mode").ok
    assert check([lib.Opener(lib.DEFAULT), lib.Opener(lib.METRE), lib.Marker("unset")]).ok
    lib.Marker.__reduce__ = lambda marker: marker.name.upper()
    assert check(lib.Opener(lib.UNSET)).ok


def test_one_that_the_object_finds_by_equality_may_come_back_as_a_copy(library):
    lib = library(LIBRARY)
    assert check([lib.Opener(lib.UNSET), {lib.DEFAULT: 1}]).ok
    assert only(check([lib.Opener(lib.UNSET), {"default": 1}])).path == "obj[0].mode"


def test_one_that_another_module_of_the_library_tests_counts_too(library, monkeypatch):
    lib, user = library(LIBRARY), types.ModuleType("user")
    user.__name__, user.lib = f"{lib.__name__}.user", lib
    exec("def is_default(mode):\n    return mode is lib.DEFAULT", vars(user))
    assert check(lib.Opener(lib.DEFAULT)).ok
    monkeypatch.setitem(sys.modules, user.__name__, user)
    assert "DEFAULT itself" in only(check(lib.Opener(lib.DEFAULT))).message
