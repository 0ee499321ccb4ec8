"""Bugs of real torch releases. CI runs this file against each release that it names."""

import pickle

import pytest
import torch
from support import EIGHT, PICKLES, check, kinds, only
from torch import nn

from pytest_roundtrip import assert_roundtrip

pytestmark = pytest.mark.filterwarnings("ignore")
SAVERS = [*PICKLES, "torch_save"]


def on(release):
    return pytest.mark.skipif(
        not torch.__version__.startswith(release), reason=f"needs torch {release}"
    )


def sine(x: torch.Tensor):
    return x.sin()


def jagged():
    return torch.nested.nested_tensor([torch.rand(2, 4), torch.rand(3, 4)], layout=torch.jagged)


@on("2.13.0")
def test_a_script_function_is_refused_with_the_wrong_class():
    report = check(torch.jit.script(sine), EIGHT, raises=TypeError)
    assert kinds(report) == dict.fromkeys(EIGHT, "refusal")
    assert "raises=pickle.PickleError would accept it" in str(report)
    assert check(torch.jit.script(sine), EIGHT, raises=pickle.PickleError).ok


@on("2.13.0")
@pytest.mark.parametrize(
    ("build", "refusal"),
    [
        (lambda: torch.jit.script(sine).graph, TypeError),
        (lambda: torch.jit.script(nn.Linear(2, 2)), RuntimeError),
    ],
)
def test_torchscript_aborts_at_old_protocols_and_refuses_cleanly_above(build, refusal):
    report = check(build(), EIGHT, raises=refusal)
    assert kinds(report) == {"pickle0": "crash", "pickle1": "crash"}
    assert "SIGABRT during dump" in report.findings[0].message


@on("2.3.1")
def test_a_compiled_module_cannot_be_pickled():
    report = check(torch.compile(nn.Linear(2, 2), backend="eager"), SAVERS)
    assert kinds(report) == dict.fromkeys(SAVERS, "dump")


@on("2.13.0")
def test_a_compiled_module_passes_and_its_copy_gives_the_same_output():
    module, x = torch.compile(nn.Linear(2, 2), backend="eager"), torch.ones(2)
    copy = assert_roundtrip(module, serializers=SAVERS, use=lambda m: m(x))
    assert torch.equal(copy(x), module(x))


@on("2.3.1")
def test_a_jagged_tensor_saves_until_its_shape_is_read():
    report = check(jagged(), "pickle5,torch_save")
    assert [(f.serializer, f.kind, f.after_use) for f in report.findings] == [
        ("pickle5", "dump", True),
        ("torch_save", "dump", True),
    ]
    assert all("cannot pickle 'PyCapsule' object" in f.message for f in report.findings)


@on("2.3.1")
def test_dill_does_not_get_to_free_a_jagged_tensors_capsule_twice():
    finding = only(check(jagged(), "dill"))
    assert (finding.kind, finding.path) == ("crash", "obj._sym_sizes_capsule")
    assert finding.after_use


@on("2.13.0")
def test_a_jagged_tensor_passes():
    assert check(jagged(), SAVERS).ok
