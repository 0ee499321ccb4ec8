"""What a device's kernels and libraries do, unlike the host's."""

import itertools

import pytest
import torch
from support import EIGHT, Drops, check, faults, only, planted
from support.cuda import needs_cuda, not_simulated
from torch import nn

pytestmark = [
    pytest.mark.cuda,
    needs_cuda,
]
on_hardware = not_simulated("real kernels")
ALLOWED = "so differences of that size were allowed"
UNIT = torch.finfo().eps


def unsteady(units):
    """Return a use whose result moves by this many units in the last place, on any device."""
    calls = itertools.count()
    return lambda obj: obj.weight * (1 + UNIT * units * (next(calls) % 3))


def weighted(device="cuda", **more):
    return Drops(weight=torch.ones(3, device=device), **more)


@pytest.mark.parametrize("serializers", [EIGHT, "pickle5", "torch_save", "pickle5,deepcopy"])
def test_last_digits_that_differ_between_copies_too_are_allowed(serializers):
    report = check(weighted(), serializers, use=unsteady(10))
    assert (faults(report), ALLOWED in str(report)) == ([], True)


def test_so_are_those_of_a_use_that_moves_to_the_device():
    use = unsteady(10)
    assert ALLOWED in str(check(weighted("cpu"), use=lambda obj: use(obj).cuda()))


def test_on_the_host_they_are_not():
    assert faults(check(weighted("cpu"), use=unsteady(10))) == [("use", "use(obj)")]


@pytest.mark.parametrize(("noise", "loss"), [(0, 2), (1, 100)])
def test_a_small_loss_that_the_spread_does_not_cover_fails(noise, loss):
    use = unsteady(noise)
    report = check(
        weighted(lost=1), ignore="lost", use=lambda o: use(o) + UNIT * loss * hasattr(o, "lost")
    )
    assert faults(report) == [("use", "use(obj)")]
    assert ("Two copies from one dump" in str(report)) == bool(noise)


def test_one_copy_that_is_used_twice_shows_no_spread():
    def use(obj):
        return obj.weight.mul_(1 + 10 * UNIT) + 10 * UNIT * hasattr(obj, "lost")

    report = check(weighted(lost=1), "deepcopy", ignore="lost", use=use)
    assert faults(report) == [("use", "use(obj)")]


def test_results_that_are_far_apart_fail_and_the_report_says_why():
    report = check(weighted(), use=unsteady(10**6))
    assert (only(report).kind, "Two copies from one dump" in str(report)) == ("use", True)


def test_a_steady_use_runs_once_for_each_copy():
    calls = []
    report = check(weighted(), EIGHT, use=lambda obj: calls.append(1) or obj.weight * 2)
    assert (report.ok, ALLOWED in str(report), len(calls)) == (True, False, 9)


@on_hardware
@pytest.mark.parametrize("serializers", [EIGHT, "pickle5"])
def test_atomic_additions_pass_forward_and_backward(serializers):
    rows, groups = torch.rand(4096, 16, device="cuda"), torch.arange(4096, device="cuda") % 4

    def pool(layer):
        pooled = torch.zeros(4, 16, device="cuda").index_add(0, groups, layer(rows))
        pooled.square().sum().backward()
        return pooled

    report = check(nn.Linear(16, 16, device="cuda"), serializers, use=pool)
    assert (faults(report), ALLOWED in str(report)) == ([], True)


@on_hardware
@pytest.mark.filterwarnings("ignore:RNN module weights are not part of single")  # a copy's aren't
def test_a_recurrent_network_with_flat_weights_and_dropout_passes():
    network, steps = nn.LSTM(4, 8, 2, dropout=0.5).cuda(), torch.rand(3, 2, 4, device="cuda")
    report = check(network, EIGHT, use=lambda each: each(steps))
    assert report.ok, str(report)


def scaler_in_use():
    scaler = torch.amp.GradScaler("cuda")
    scaler.scale(torch.ones(1, device="cuda"))
    return scaler


def jagged_by_the_default_device():
    with torch.device("cuda"):
        return torch.nested.nested_tensor([torch.ones(2, 2), torch.ones(3, 2)], layout=torch.jagged)


def with_a_sparse_gradient():
    weight = nn.Parameter(torch.ones(4, 2, device="cuda"))
    weight.grad = torch.ones(4, 2).to_sparse().cuda()
    return [weight, torch.ones(2).to_sparse().cuda()]


@pytest.mark.parametrize(
    "make", [scaler_in_use, jagged_by_the_default_device, with_a_sparse_gradient]
)
def test_the_guard_stays_up(make):
    report = check(make(), EIGHT, crash_guard="always")
    assert (faults(report), "without the crash guard" in str(report)) == ([], False)


@on_hardware
def test_a_cupy_array_is_compared_by_its_values():
    array = pytest.importorskip("cupy").arange(5.0)
    report = check(array)
    assert report.ok, str(report)
    assert "5 of 5 elements differ" in only(planted(array, lambda copy: copy + 1)).message
