"""The same code runs on CUDA, where there is a GPU, and on `meta` everywhere."""

import pickle

import pytest
import torch
from pytest_roundtrip._check import rehearsal
from support import EIGHT, Box, check, kinds, only, planted
from support.hostile import OnDump, OnLoad, segfault
from torch import fx, nn

from pytest_roundtrip._adapters import torch_runtime
from pytest_roundtrip._guard.child import run_in_child

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
CUDA = [pytest.mark.cuda, needs_cuda]
WIDE = [*EIGHT, "torch_save"]


@pytest.fixture(params=["meta", pytest.param("cuda", marks=CUDA)])
def device(request, monkeypatch):
    # Treats meta as a device whose memory a child can't touch.
    monkeypatch.setattr(rehearsal, "_HOST_DEVICES", frozenset({"cpu"}))
    return request.param


def model(device):
    return nn.Sequential(nn.Linear(2, 8), nn.Dropout()).to(device)


def jagged(device):
    values, offsets = torch.ones(5, 2, device=device), torch.tensor([0, 2, 5], device=device)
    return torch.nested.nested_tensor_from_jagged(values, offsets)


@pytest.mark.parametrize("new_process", [False, True])
def test_tensors_modules_jagged_tensors_and_traces_pass(device, new_process):
    matrix = torch.rand(300, 300, device=device)
    objects = [matrix, matrix.t(), jagged(device), model(device), fx.symbolic_trace(model(device))]

    def use(objects):  # draws from the device's generator
        return objects[2] * 2, [module(torch.ones(3, 2, device=device)) for module in objects[3:]]

    report = check(objects, WIDE, use=use, new_process=new_process)
    assert report.ok, str(report)


def test_a_copy_on_another_device_is_a_finding(device):
    finding = only(planted([torch.ones(2, device=device)], lambda _: [torch.ones(2)]))
    assert finding.message.startswith(f"device: {device}")


def test_the_guard_works_once_the_device_is_in_use(device):
    tensor = torch.ones(2, device=device)
    for cls in (OnDump, OnLoad):
        assert kinds(check([tensor, cls(act=segfault)], WIDE[:8])) == dict.fromkeys(EIGHT, "crash")
    assert only(check([tensor, torch.jit.script(nn.ReLU())], "pickle0")).kind == "crash"
    assert check(OnDump(act=dict, tensor=tensor), WIDE).ok


def test_a_child_stands_in_for_device_storage(device):
    storage, sizes = torch.ones(2, device=device)._typed_storage(), []

    def work(send):
        send(
            (
                "size",
                pickle.loads(pickle.dumps(storage)).nbytes(),
                len(pickle.dumps(storage._untyped_storage)),
            )
        )

    assert run_in_child(work, 60, sizes.append) is None
    assert sizes[0][1] == 8


@pytest.mark.cuda
@needs_cuda
def test_cuda_values_and_random_state():
    tensor = torch.zeros(10**5, device="cuda")
    assert "100,000 of 100,000" in only(planted(tensor, lambda copy: copy + 1)).message
    state = torch.cuda.get_rng_state()
    assert check(Box(), EIGHT, use=lambda _: torch.rand(4, device="cuda")).ok
    assert torch.equal(torch.cuda.get_rng_state(), state)


@pytest.mark.cuda
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_the_device_index_counts():
    moved = planted(torch.ones(2, device="cuda:1"), lambda copy: copy.to("cuda:0"))
    assert only(moved).message == "device: cuda:1 became cuda:0"


def test_why_a_device_is_unavailable():
    assert torch_runtime.why_unavailable("meta") is None
    assert torch_runtime.why_unavailable("cuda:99")
    assert torch_runtime.why_unavailable("xla")
    with pytest.raises(ValueError, match="gpu"):
        torch_runtime.why_unavailable("gpu")


def test_an_item_fails_if_its_tensors_are_elsewhere(pytester, run_plain, device):
    pytester.makepyfile("""
        import torch

        def test_there(roundtrip, roundtrip_device):
            roundtrip([torch.ones(1), torch.ones(1, device=roundtrip_device)])

        def test_no_tensors(roundtrip, roundtrip_device):
            roundtrip([])

        def test_forgot(roundtrip, roundtrip_device):
            roundtrip(torch.ones(1))
    """)
    result = run_plain(f"--roundtrip-devices=cpu,{device}")
    result.assert_outcomes(passed=5, failed=1)
    result.stdout.fnmatch_lines([f"this item is for device '{device}', but * only on cpu*"])
