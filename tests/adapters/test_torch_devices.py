"""The same code runs on CUDA, real or simulated, and on `meta` everywhere."""

import os

import pytest
import torch
from support import EIGHT, Box, check, faults, kinds, only, planted, suite
from support.cuda import needs_cuda, not_simulated
from support.hostile import OnDump, OnLoad, segfault
from torch import fx, nn

from pytest_roundtrip import assert_roundtrip
from pytest_roundtrip._adapters.torch import devices as torch_devices
from pytest_roundtrip._snapshot.recorder import Recorder

needs_two = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
CUDA = [pytest.mark.cuda, needs_cuda]
WIDE = [*EIGHT, "torch_save"]
ALL = [*WIDE, "deepcopy"]


@pytest.fixture(params=["meta", pytest.param("cuda", marks=CUDA)])
def device(request):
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
        assert kinds(check([tensor, cls(act=segfault)], WIDE)) == dict.fromkeys(WIDE, "crash")
    assert only(check([tensor, torch.jit.script(nn.ReLU())], "pickle0")).kind == "crash"
    assert check(OnDump(act=dict, tensor=tensor), WIDE).ok


@pytest.mark.cuda
@needs_cuda
def test_cuda_values_and_random_state():
    tensor = torch.zeros(10**5, device="cuda")
    assert "100,000 of 100,000" in only(planted(tensor, lambda copy: copy + 1)).message
    state = torch.cuda.get_rng_state()
    assert check(Box(), EIGHT, use=lambda _: torch.rand(4, device="cuda")).ok
    assert torch.equal(torch.cuda.get_rng_state(), state)


@pytest.mark.cuda
@needs_two
def test_the_device_index_counts():
    moved = planted(torch.ones(2, device="cuda:1"), lambda copy: copy.to("cuda:0"))
    assert only(moved).message == "device: cuda:1 became cuda:0"


def test_why_a_device_is_unavailable():
    assert torch_devices.why_unavailable("meta") is None
    assert torch_devices.why_unavailable("cuda:99")
    assert torch_devices.why_unavailable("xla")
    with pytest.raises(ValueError, match="gpu"):
        torch_devices.why_unavailable("gpu")


def test_an_item_fails_if_its_tensors_are_elsewhere(pytester, run_here, device):
    pytester.makepyfile(suite("device_items"))
    result = run_here(f"--roundtrip-devices=cpu,{device}")
    result.assert_outcomes(passed=5, failed=1)
    result.stdout.fnmatch_lines([f"this item is for device '{device}', but * only on cpu*"])


def ask_for_mps():
    if os.getpid() != FIRST_PID:
        torch.ones(1, device="mps")


def refuse_autograd():
    if os.getpid() != FIRST_PID:
        raise RuntimeError(
            "Unable to handle autograd's threading in combination with fork-based multiprocessing"
        )


FIRST_PID = os.getpid()


def test_a_call_to_mps_in_a_child_is_noticed_though_it_has_no_lazy_init(monkeypatch):
    monkeypatch.setattr(torch.mps, "_is_in_bad_fork", lambda: os.getpid() != FIRST_PID)
    monkeypatch.setattr(torch_devices, "_names_an_accelerator", lambda _: False)
    report = check(OnDump(act=ask_for_mps))
    assert (report.ok, "a hook needs a device" in str(report)) == (True, True)


def test_autograd_that_refuses_a_fork_is_no_finding():
    report = check(OnDump(act=refuse_autograd))
    assert (report.ok, "a hook needs a device" in str(report)) == (True, True)


class Hooked(nn.Linear):
    def __getstate__(self):
        return dict(vars(self))


class CountsUp(Box):
    def __setstate__(self, state):
        vars(self).update(state)
        total = 0
        while total < 3:
            total += int(self.step)


class Empties(Box):
    def __getstate__(self):
        self.tensor.zero_()
        return vars(self)


class Offloads(Box):
    """It is saved from the host, and its load puts it back."""

    def __getstate__(self):
        torch.cuda.synchronize()
        return vars(self) | {"tensor": self.tensor.cpu()}

    def __setstate__(self, state):
        vars(self).update(state, tensor=state["tensor"].cuda())
        state["then"]()


def use_a_stream():
    torch.cuda.Stream().synchronize()


def use_a_stream_and_crash():
    use_a_stream()
    segfault()


def allocate():
    torch.ones(1, device="cuda")


def run_out_of_memory():
    torch.empty(1 << 50, device="cuda")


@pytest.mark.cuda
@needs_cuda
class TestOnCuda:
    @pytest.fixture(autouse=True)
    def in_use(self):
        allocate()

    def test_a_cpu_module_with_a_hook_passes(self):
        report = check(Hooked(2, 2), ALL)
        assert report.ok, str(report)

    @pytest.mark.parametrize("cls", [OnDump, OnLoad])
    def test_a_crash_beside_a_tensor_is_contained(self, cls):
        obj = [torch.ones(2, device="cuda"), torch.ones(2).pin_memory(), cls(act=segfault)]
        assert kinds(check(obj, ALL)) == dict.fromkeys(ALL, "crash")

    def test_a_hook_sees_the_real_values(self):
        assert check(CountsUp(step=torch.ones((), device="cuda")), ALL, timeout=30).ok

    def test_a_dump_that_changes_a_tensor_spares_the_original(self):
        obj = Empties(tensor=torch.ones(2, device="cuda"))
        assert kinds(check(obj, ALL)) == dict.fromkeys(ALL, "mutation")
        assert obj.tensor.tolist() == [1, 1]

    @pytest.mark.parametrize("call", [allocate, use_a_stream])
    def test_a_hooks_own_call_is_no_crash(self, call):
        for obj in (Offloads(tensor=torch.ones(2, device="cuda"), then=call), OnLoad(act=call)):
            report = check(obj, "pickle5,deepcopy")
            assert report.ok, str(report)

    @pytest.mark.parametrize("then", [segfault, use_a_stream_and_crash])
    def test_a_crash_after_a_hooks_own_call_is_contained(self, then):
        assert only(check(Offloads(tensor=torch.ones(2, device="cuda"), then=then))).kind == "crash"

    def test_views_are_staged_as_one_host_copy(self):
        base = torch.arange(6.0, device="cuda")
        staged = torch_devices.stage(Recorder(100).record([base, base[1:], base.view(2, 3)]))
        assert len({twin.untyped_storage().data_ptr() for _, twin in staged}) == 1
        assert [twin.tolist() for _, twin in staged] == [each.tolist() for each, _ in staged]

    @pytest.mark.parametrize("cls", [nn.Linear, Hooked])
    def test_the_device_holds_the_original_and_one_copy(self, cls):
        layer = cls(1024, 1024, device="cuda")
        vars(layer)["cycle"] = [layer]
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        assert_roundtrip(layer, serializers="pickle4,pickle5,dill,deepcopy", use=lambda m: None)
        assert torch.cuda.max_memory_allocated() - before < 1.5 * layer.weight.nbytes

    def test_running_out_of_memory_is_raised_as_itself(self):
        with pytest.raises(torch.OutOfMemoryError, match="room on the device"):
            check(OnLoad(act=run_out_of_memory), crash_guard="never")
        with pytest.raises(torch.OutOfMemoryError, match="room on the device"):
            check(OnLoad(act=run_out_of_memory), new_process=True)

    def test_a_generator_counts_as_being_on_the_device(self):
        generator = torch.Generator("cuda").manual_seed(1)
        assert Recorder(100).record(generator).is_on_a_device
        assert faults(planted(generator, lambda copy: copy.manual_seed(2))) == [("mismatch", "obj")]

    @needs_two
    def test_the_current_device_reaches_the_new_process(self):
        with torch.cuda.device(1):
            assert check([], use=lambda _: torch.rand(2, device="cuda"), new_process=True).ok

    @not_simulated("CUDA IPC")
    def test_a_spawned_worker_does_not_write_to_the_original(self):
        tensor = torch.ones(2, device="cuda")
        assert check(tensor, "spawn", use=lambda each: each.add_(1).clone()).ok
        assert tensor.tolist() == [2, 2]


@pytest.mark.cuda
@needs_cuda
def test_a_use_that_is_the_first_to_touch_cuda(pytester, run_plain):
    pytester.makepyfile(suite("first_to_touch_cuda"))
    run_plain().assert_outcomes(passed=1)
