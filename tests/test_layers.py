"""Imports run one way."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest_roundtrip

ROOT = Path(pytest_roundtrip.__file__).parent
FILES = {".".join(p.relative_to(ROOT.parent).with_suffix("").parts): p for p in ROOT.rglob("*.py")}


def imports(module):
    """Wherever they stand, by name in a string too, except under `if TYPE_CHECKING`."""
    pending = [ast.parse(FILES[module].read_text(encoding="utf-8"))]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (
                f"{base}.{a.name}" if f"{base}.{a.name}" in FILES else base for a in node.names
            )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"pytest_roundtrip(?:\.\w+)+", node.value)
        elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
            pending += ast.iter_child_nodes(node)


def layer(module):
    return module.split(".")[1]


def test_no_layer_imports_one_that_imports_it():
    graph = {layer(module): set() for module in FILES}
    for module in FILES:
        graph[layer(module)] |= {layer(name) for name in imports(module) if name in FILES} - {
            layer(module)
        }
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("_snapshot") < order.index("_run") < order.index("_plugin")


def test_no_module_imports_one_that_imports_it():
    graph = {module: FILES.keys() & imports(module) for module in FILES}
    assert set(TopologicalSorter(graph).static_order()) == FILES.keys()


def test_the_core_knows_neither_pytest_nor_any_array_library():
    users = {}
    for module in FILES:
        for name in imports(module):
            users.setdefault(name.partition(".")[0], set()).add(layer(module))
    assert users["pytest"] == {"_entry", "_plugin", "conformance"}
    assert users["torch"] == {"_adapters", "_serializers", "conformance", "strategies"}
    assert users["numpy"] == users["pandas"] == {"_adapters"}
    assert "_pytest" not in users


def modules_matching(pattern):
    found = (name for name, path in FILES.items() if re.search(pattern, path.read_text("utf-8")))
    return {name.removeprefix("pytest_roundtrip.") for name in found}


def test_one_module_starts_and_signals_processes():
    assert modules_matching(r"os\.(fork|kill|killpg)[()]|Popen\(") == {"_system.processes"}


def test_a_check_reaches_the_system_only_through_the_real_modules():
    system = {"os", "pickle", "select", "shutil", "signal", "subprocess", "tempfile", "time"}
    users = {layer(module) for module in FILES if system.intersection(imports(module))}
    assert users == {"_plugin", "_api"}  # before and after the tests, and for the name of a type


def test_the_steering_of_a_check_names_no_library():
    assert not {n for n in modules_matching(r'"(dill|torch|numpy)') if n.startswith("_run.")}
