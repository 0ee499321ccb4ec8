"""Each load gets a process with no state, and with no import that it would not make itself."""

import importlib
import os
import sys

import pytest
from support import Box, check, faults, kinds, only, own_children
from support.remote import REGISTRY, Resolves

from pytest_roundtrip import WorkerError
from pytest_roundtrip._worker import client

LOADS = []
PLUGIN = """
import menagerie
class Plain: ...
class Fancy:
    def __reduce__(self): return menagerie.build, ("Fancy",)
menagerie.KINDS["Fancy"] = Fancy
"""


class KnowsItIsFirst(Box):
    def __setstate__(self, state):
        self.is_first = not LOADS
        LOADS.append(1)


def elsewhere(obj, serializers="pickle5", **options):
    return check(obj, serializers, new_process=True, **options)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "menagerie.py").write_text("KINDS = {}\ndef build(name): return KINDS[name]()")
    (tmp_path / "menagerie_plugin.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("menagerie_plugin")
    del sys.modules["menagerie"], sys.modules["menagerie_plugin"]


def test_each_serializer_is_the_first_to_load():
    assert elsewhere(KnowsItIsFirst(is_first=True), "pickle2,pickle5,dill").ok


def test_a_warm_import_hides_no_missing_registration(plugin):
    assert elsewhere([plugin.Plain(), plugin.Fancy()]).ok
    for obj in (plugin.Fancy(), [plugin.Fancy(), plugin.Plain()]):
        assert kinds(elsewhere(obj, "pickle0,pickle5")) == {"pickle0": "load", "pickle5": "load"}


def test_a_module_is_imported_once_until_its_file_changes(plugin, tmp_path):
    def count_imports(comment):
        counter = f"with open({str(tmp_path / 'imports')!r}, 'a') as f: f.write('.')  # {comment}"
        (tmp_path / "menagerie_plugin.py").write_text(PLUGIN + counter)
        for _ in range(2):
            assert elsewhere(plugin.Plain(), "pickle0,pickle5,dill").ok
        return (tmp_path / "imports").read_text()

    assert count_imports("a") == "."
    assert count_imports("bb") in ("..", "...")  # one load may not wait for the new warm process


def test_a_changed_file_that_a_warm_module_imported_is_imported_again(plugin, tmp_path):
    options = {"use": lambda _: "Extra" in sys.modules["menagerie"].KINDS}
    assert elsewhere(plugin.Plain(), **options).ok
    with open(tmp_path / "menagerie.py", "a") as file:
        file.write("\nKINDS['Extra'] = 1")
    plugin.menagerie.KINDS["Extra"] = 1
    assert elsewhere(plugin.Plain(), **options).ok


def test_an_import_that_crashes_there_is_a_finding(plugin, tmp_path):
    (tmp_path / "menagerie_plugin.py").write_text("import os; os.abort()")
    assert only(elsewhere([plugin.Plain()])).kind == "crash"


def register():
    REGISTRY["a"] = 1


def test_before_load_comes_before_the_loads_own_imports(plugin, tmp_path):
    late = "import sys; IS_PREPARED = hasattr(sys, 'is_prepared')"
    (tmp_path / "menagerie_plugin.py").write_text(PLUGIN + late)
    plugin.IS_PREPARED = True
    report = elsewhere(
        plugin.Plain(),
        before_load=lambda: setattr(sys, "is_prepared", 1),
        use=lambda _: sys.modules["menagerie_plugin"].IS_PREPARED,
    )
    assert faults(report) == []


def test_before_load_does_what_a_real_reader_would(plugin, monkeypatch):
    assert elsewhere(plugin.Fancy(), before_load=lambda: __import__("menagerie_plugin")).ok
    monkeypatch.setitem(REGISTRY, "a", 1)
    assert faults(elsewhere(Resolves("a"))) == [("mismatch", "obj._found")]
    assert elsewhere(Resolves("a"), before_load=register).ok
    with pytest.raises(WorkerError, match="`before_load` raised ZeroDivisionError"):
        elsewhere([], before_load=lambda: 1 / 0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_that_held_warm_imports_is_replaced_when_it_dies(plugin):
    client.shut_down()
    assert elsewhere(plugin.Plain()).ok
    (worker,) = own_children()
    # A job's process has a group of its own.
    warm = [child for child in worker.children() if os.getpgid(child.pid) == worker.pid]
    assert warm
    for process in warm:
        process.kill()
    assert elsewhere(plugin.Plain(), "pickle0,pickle5").ok
