"""Bugs of real Thunder releases. CI runs this file against each release that it names."""

from importlib import metadata

import pytest
import torch
from support import check, only
from support.thunder import TRACES_AUTOGRAD_FUNCTIONS, import_thunder

pytestmark = pytest.mark.filterwarnings("ignore")
thunder = import_thunder()
RELEASE = metadata.version("lightning-thunder")


def on(release):
    return pytest.mark.skipif(release != RELEASE, reason=f"needs lightning-thunder {release}")


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 2


def positive(x):
    return torch.positive(x)


def double(x):
    return Double.apply(x)


def first_trace(function):
    jitted = thunder.jit(function)
    jitted(torch.ones(2))
    return thunder.last_traces(jitted)[0]


@on("0.2.0.dev20240908")
def test_a_trace_of_torch_positive_cannot_be_pickled():
    finding = only(check(first_trace(positive), "dill"))
    assert (finding.kind, finding.path) == ("dump", "obj.bound_symbols[1].sym")


@on("0.2.6")
def test_a_trace_of_torch_positive_passes():
    assert check(first_trace(positive), "dill").ok


@on("0.2.0.dev20241027")
def test_a_trace_of_an_autograd_function_cannot_be_printed():
    assert [f.kind for f in check(first_trace(double), "dill").findings] == ["dump", "use"]


@on("0.2.6")
@pytest.mark.skipif(not TRACES_AUTOGRAD_FUNCTIONS, reason="Thunder can't trace it on this torch")
def test_a_trace_of_an_autograd_function_prints():
    trace = first_trace(double)
    assert "use" not in [finding.kind for finding in check(trace, "dill").findings]
    assert "def computation" in str(trace)
