import copy
import io

import pytest
import torch
from support import EIGHT, AsIs, check, faults, in_place, only, planted, serializer, topics, where
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx


def sliced(x):
    return {"a": (x[1:] + 1).sin()}


@pytest.mark.parametrize(
    ("change", "path"),
    [
        (lambda nodes: nodes[2].update_arg(1, 2), "obj.graph.nodes[2].args[1]"),
        (lambda nodes: nodes[2].update_arg(0, nodes[0]), "obj.graph.nodes[2].args[0]"),
        (lambda nodes: nodes[1].update_arg(1, slice(2, None)), "obj.graph.nodes[1].args[1]"),
        (lambda nodes: setattr(nodes[3], "target", "cos"), "obj.graph.nodes[3].target"),
    ],
)
def test_an_fx_graph_is_compared_by_its_nodes(change, path):
    assert (
        only(planted(fx.symbolic_trace(sliced), lambda m: change(list(m.graph.nodes)))).path == path
    )


def test_an_fx_modules_code_counts_and_its_metadata_is_a_note():
    module = fx.symbolic_trace(sliced)
    node = list(module.graph.nodes)[2]
    node.meta["cost"], node.name = 1, "renamed"
    module.recompile()
    assert topics(check([module], EIGHT)) == {"metadata"}
    assert check(node).ok
    assert only(check(node, "deepcopy")).message == "position: 2 became None"
    assert (
        only(planted(module, lambda m: setattr(m, "_code", m._code.replace("sin", "cos")))).path
        == "obj.code"
    )


def jit_save(module):
    torch.jit.save(module, buffer := io.BytesIO())
    return buffer.getvalue()


class Jit:
    dumps = staticmethod(jit_save)
    loads = staticmethod(lambda data: torch.jit.load(io.BytesIO(data)))


def test_torchscript_is_compared_by_code_and_state():
    module = torch.jit.script(nn.Sequential(nn.Linear(2, 2), nn.ReLU()))
    assert check(module, "torch_jit", use=lambda m: m(torch.ones(2))).ok
    assert "sends its gradient to the original's" in check(module, "deepcopy").findings[0].message
    weights = planted(module, in_place(lambda m: next(m.parameters()).data.add_(1)), through=Jit)
    assert only(weights).path == "obj[0].weight"
    other = planted(
        torch.jit.script(nn.Sigmoid()), lambda _: torch.jit.script(nn.Tanh()), through=Jit
    )
    assert where(other.findings) == [("mismatch", "obj.forward.code")]


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.jit.script(nn.RNN(2, 2)),
        lambda: torch.jit.script(nn.MultiheadAttention(2, 1)),
        lambda: torch.jit.trace(nn.Upsample(scale_factor=2), torch.ones(1, 1, 2, 2)),
        lambda: torch.jit.trace(nn.Softsign(), torch.ones(2)),
        lambda: torch.jit.freeze(torch.jit.script(nn.Conv1d(1, 1, 1).eval())),
        lambda: torch.jit.freeze(torch.jit.script(nn.TransformerEncoderLayer(2, 1, 2).eval())),
    ],
)
def test_code_that_a_load_only_spells_otherwise_is_equal(make):
    module = make()
    assert check(module, "torch_jit").ok
    # A deep copy's parameters send their gradients back, which is another matter.
    assert all("sends its gradient" in f.message for f in check(module, "deepcopy").findings)
    other = planted(module, lambda _: torch.jit.script(nn.Tanh()), AsIs)
    assert any(kind == "mismatch" and path.endswith(".code") for kind, path in faults(other))


def test_torchscripts_constants_count():
    def frozen():
        return torch.jit.freeze(torch.jit.script(nn.Linear(2, 2).eval()))

    assert check(frozen(), serializer(Jit.dumps, Jit.loads)).ok
    assert only(planted(frozen(), lambda _: frozen(), through=Jit)).path == "obj.forward.code"


@pytest.mark.parametrize(
    "source",
    [
        "def add(x):\n    return x + {}\ndef run(x):\n    return add(x)\n",
        "def run(x, n: int = {}):\n    return x + n\n",
    ],
)
def test_torchscripts_called_functions_and_defaults_count(source):
    def adding(number):
        return torch.jit.CompilationUnit(source.format(number)).run

    assert planted(adding(1), lambda _: adding(1), through=AsIs).ok
    assert only(planted(adding(1), lambda _: adding(9), through=AsIs)).path == "obj.code"


def test_the_structure_of_a_graphs_result_counts():
    def traced(key):
        return make_fx(lambda inputs: {key: inputs["a"].sin()})({"a": torch.ones(2)})

    assert check(traced("b"), "deepcopy").ok
    other = traced("c")._out_spec
    report = planted(traced("b"), lambda c: setattr(c, "_out_spec", other), through=Deep)
    assert only(report).path == "obj._out_spec"


class Deep:
    dumps = loads = staticmethod(copy.deepcopy)


@pytest.mark.parametrize(("before", "after"), [([1], [2]), (torch.ones(2), torch.ones(9))])
def test_a_changed_value_in_a_nodes_metadata_is_a_note(before, after):
    def set_value(module, value):
        next(iter(module.graph.nodes)).meta["val"] = value

    set_value(module := fx.symbolic_trace(sliced), before)
    assert not any("'val'" in note.path for note in check(module, "deepcopy").notes)
    assert any(
        "'val'" in n.path
        for n in planted(module, lambda c: set_value(c, after), through=Deep).notes
    )


def test_an_exported_program_with_a_dynamic_shape_is_not_entangled():
    shapes = [{0: torch.export.Dim("batch")}]
    program = torch.export.export(nn.Linear(2, 2), (torch.ones(3, 2),), dynamic_shapes=shapes)
    assert "entangled" not in [finding.kind for finding in check(program, "deepcopy").findings]
