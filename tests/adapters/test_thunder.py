import dill
import pytest
import torch
from support import check, kinds, only, planted
from support.cuda import needs_cuda
from support.thunder import import_thunder

thunder = import_thunder()
BY_VALUE = "dill,cloudpickle"


def sine(x):
    return x.sin() + 1


def traces(kind, requires_grad=False, device="cpu"):
    jitted = thunder.jit(sine)
    jitted(torch.ones(2, requires_grad=requires_grad, device=device))
    return getattr(thunder, f"last_{kind}")(jitted)


@pytest.mark.parametrize(
    "device", ["cpu", "meta", pytest.param("cuda", marks=[pytest.mark.cuda, needs_cuda])]
)
@pytest.mark.parametrize(
    ("kind", "position"), [("traces", 0), ("traces", -1), ("prologue_traces", 0)]
)
def test_forward_and_prologue_traces_pass(kind, position, device):
    report = check(traces(kind, device=device)[position], BY_VALUE)
    assert report.ok, str(report)


def test_printing_a_trace_makes_it_unpicklable():
    finding = check(traces("traces")[0]).findings[0]
    assert (finding.kind, finding.after_use) == ("dump", True)
    assert finding.path.startswith("obj.bound_symbols[1]._import_ctx")


def test_a_backward_traces_tags_do_not_load_or_load_as_duplicates():
    trace = traces("backward_traces", requires_grad=True)[0]
    report = check(trace, "dill1,dill")
    assert kinds(report) == {"dill1": "mismatch", "dill": "load"}
    assert "BACKWARD (a duplicate)" in str(report)


@pytest.mark.parametrize(
    ("change", "path"),
    [
        (lambda t: t.bound_symbols.reverse(), "obj.bound_symbols[0].sym"),
        (lambda t: t.bound_symbols[1].subsymbols.clear(), "obj.bound_symbols[1].subsymbols"),
        (lambda t: setattr(t.args[0], "_requires_grad", True), "obj.args[0].requires_grad"),
        (lambda t: t.args[0].tags.add(thunder.core.proxies.ProxyTag.STATIC_MEMORY_LOCATION), "obj.args[0].tags"),
        (lambda t: setattr(t.bound_symbols[1], "header", "a"), "obj.bound_symbols[1].header"),
    ],
)  # fmt: skip
def test_a_planted_change_is_found_where_it_is(change, path):
    findings = planted(traces("traces")[0], change, through=dill).findings
    assert path in {finding.path for finding in findings}


def test_the_printed_text_counts_even_where_the_structure_is_equal(monkeypatch):
    trace = traces("traces")[0]
    monkeypatch.setattr(type(trace), "__repr__", lambda self: f"is the original: {self is trace}")
    assert "printed text differs" in only(check(trace, "dill")).message
