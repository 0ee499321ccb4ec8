"""A failure names what differed going into the step at which the runs part, and nothing else."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from support import Box
from support.cuda import needs_cuda
from support.simulations import failure
from support.training import loop
from torch import nn
from torch.utils.data import DataLoader

from pytest_roundtrip import assert_resumes


def compiled(model):
    return torch.compile(model, backend="eager", fullgraph=True)


def test_a_whole_checkpoint_passes():
    assert_resumes(loop)


def test_watching_does_not_break_a_compiled_model():
    assert_resumes(partial(loop, wrap=compiled), checkpoints="[45].pt")


@pytest.mark.parametrize(
    ("fault", "headline", "message"),
    [
        ("weights", "the weights differ at step 2", "the weights of Sequential.3.bias differ"),
        (
            "optimizer",
            "the optimizer differs at step 2",
            "in the optimizer, 'exp_avg' of Sequential.0.weight differs",
        ),
        (
            "scheduler",
            "the learning rate differs at step 3",
            "learning rate 0.00333333 became 0.005",
        ),
        ("position", "the batch differs at step 2", "the batch differs"),
        ("torch", "the random state differs at step 2", "the random state of torch differs"),
        ("numpy", "the random state differs at step 2", "the random state of numpy differs"),
        ("Python", "the random state differs at step 2", "random state of Python's random differs"),
        (
            "mode",
            "the training mode differs at step 3",
            "training of Sequential.1: False became True",
        ),
        (
            "one more",
            "it takes 6 steps in all, and not 5",
            "the number of steps differs: 5 became 6",
        ),
    ],
)
def test_the_cause_is_named(fault, headline, message):
    report = failure(loop, fault)
    first, *following = report.findings
    assert str(report).splitlines()[0].endswith(f".pt: {headline}")
    assert (first.path, first.message.endswith(message), ";" in first.message) == ("result", 1, 0)
    assert len(following) == 3
    assert following[-1].message.endswith("more parts")


@pytest.mark.parametrize(
    ("fault", "path"),
    [("average", "result['average']"), ("buffer", "result['model'][1].running_mean")],
)
def test_a_loss_that_training_never_reads_needs_no_cause(fault, path):
    report = failure(partial(loop, wrap=without_frozen_norm), fault)
    assert [finding.path[:4] for finding in report.findings] == [path[:4], "2.pt"]
    assert report.findings[0].path == path


def without_frozen_norm(model):
    def call(batch):
        with torch.no_grad():
            model[1](model[0](batch))
        return model[3](model[0](batch))

    return call


def test_the_other_checkpoints_are_listed_in_one_line():
    lines = str(failure(loop, "mode")).splitlines()
    assert "  also fails from 3.pt, 4.pt, 2.pt after 1.pt; passes from 1.pt" in lines


def test_a_program_that_is_not_deterministic_is_called_so():
    assert "isn't deterministic" in str(failure(loop, "nondeterminism"))
    assert "isn't deterministic" not in str(failure(loop, "torch"))


def test_what_was_seen_at_the_steps_never_fails_a_run():
    ignored = "model", "optimizer", "average"
    assert_resumes(partial(loop, fault="torch"), ignore=ignored)
    with pytest.raises(pytest.xfail.Exception):
        assert_resumes(partial(loop, fault="torch"), xfail={"resume": "no random state"})


def test_a_tolerance_still_names_the_cause():
    assert "learning rate" in failure(loop, "scheduler", rtol=1e-5).findings[0].message


def framework(**attributes):
    """An object of a class that an adapter names as a framework's."""
    vars(made := DataLoader([])).update(attributes)
    return made


class Own(nn.Module):
    def __init__(self, count):
        super().__init__()
        self._count = count


def with_buffer(value):
    (module := nn.Module()).register_buffer("seen", torch.tensor(value))
    return module


def closure_over(value):
    return lambda: value


def with_gradient(value):
    (module := nn.Linear(1, 1)).weight.grad = torch.full((1, 1), float(value))
    nn.init.ones_(module.weight), nn.init.ones_(module.bias)
    return module


@pytest.mark.parametrize(
    ("make", "fails"),
    [
        (lambda n: framework(_hidden=[with_buffer(n)]), True),
        (lambda n: framework(_hidden=torch.optim.SGD([nn.Parameter(torch.ones(1))], n)), True),
        (lambda n: framework(shadow={"a": np.full(2, n)}), True),
        (lambda n: framework(_hidden=Own(n)), True),
        (lambda n: framework(_hidden=Box(best=torch.tensor(n))), True),
        (lambda n: {"loss": (np.float32(n),)}, True),
        (lambda n: {"best": with_buffer(1) if n else None}, True),
        (lambda n: torch.ones(2 - n), True),
        (lambda n: framework(_step=closure_over(with_buffer(n))), True),
        (lambda n: framework(seen=n), True),
        (lambda n: Box(_cache=np.full(2, n)), True),
        (lambda n: framework(timeout=n, _iterator=np.full(2, n)), False),
        (lambda n: framework(rows=iter([np.full(2, n)])), False),
        (lambda n: framework(generator=torch.Generator().manual_seed(n)), False),
        (lambda n: Box(generator=torch.Generator().manual_seed(n)), True),
        (with_gradient, False),
        (
            lambda n: {"b": (1, 2.0), "a": 0} if n else {"a": 0.0, "b": [1, torch.tensor(2.0)]},
            False,
        ),
    ],
)
def test_what_counts_in_the_result(make, fails):
    def train(folder, checkpoint, fault=None):
        for name in "2" if checkpoint else "12":
            (folder / name).write_text(name)
        return 1, make(int(checkpoint is not None))

    if fails:
        assert {finding.kind for finding in failure(train).findings} == {"mismatch"}
    else:
        assert_resumes(train)


def test_a_run_that_ignores_its_checkpoint_starts_again():
    def train(folder, checkpoint, fault):
        random.seed(0), np.random.seed(0)
        return loop(folder, None)

    assert str(failure(train)).splitlines()[0].endswith("1.pt: it starts again")


def test_the_optimizer_is_compared_though_nothing_is_returned_or_readable():
    def train(folder, checkpoint, fault):
        loop(folder, checkpoint, fault)

    report = failure(train, "torch", ignore="*.pt")
    assert report.findings[1].path.startswith("optimizer")


@pytest.mark.parametrize("fault", ["torch", "position"])
def test_other_batches_and_random_numbers_can_be_accepted(fault):
    assert "pass exact=False" in str(failure(loop, fault))
    assert_resumes(partial(loop, fault=fault), exact=False)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("weights", "weights"),
        ("optimizer", "optimizer"),
        ("scheduler", "learning rate"),
        ("mode", "training mode"),
        ("one more", "steps"),
    ],
)
def test_that_accepts_nothing_else(fault, words):
    report = str(failure(loop, fault, exact=False))
    assert (words in report.splitlines()[0], "pass exact=False" in report) == (True, False)


@pytest.mark.cuda
@needs_cuda
def test_on_cuda_after_the_test_has_used_it():
    torch.ones(1, device="cuda", requires_grad=True).sum().backward()
    assert_resumes(partial(loop, device="cuda"))
    message = failure(partial(loop, device="cuda"), "torch").findings[0].message
    assert message.endswith("the random state of torch on cuda:0 differs")


def accumulating(folder, checkpoint, fault=None):
    torch.manual_seed(0)
    data, base, head = torch.rand(8, 4, 3), nn.Linear(3, 3).requires_grad_(False), nn.Linear(3, 1)
    model, done = nn.Sequential(base, nn.Dropout(), head), 0
    optimizer, every = torch.optim.SGD(head.parameters(), 0.1), 2
    if checkpoint:
        done, weights, gradients, generator = torch.load(checkpoint)
        model.load_state_dict(weights)
        base.bias.add_(fault == "frozen")
        if fault != "gradients":
            head.weight.grad, head.bias.grad = gradients
        if fault != "random":
            torch.set_rng_state(generator)
        every += fault == "counter"
    for done in range(done + 1, 9):  # noqa: B020
        model(data[done - 1]).square().mean().backward()
        if done % every == 0:
            optimizer.step(), optimizer.zero_grad()
        state = done, model.state_dict(), (head.weight.grad, head.bias.grad), torch.get_rng_state()
        torch.save(state, folder / str(done))
    return model


def test_a_checkpoint_in_the_middle_of_a_step_can_be_whole():
    assert_resumes(accumulating, checkpoints="[134]")


@pytest.mark.parametrize(
    ("fault", "checkpoints", "headline"),
    [
        ("gradients", "[34]", "the gradient differs at step 2"),
        ("gradients", "[12]", "the gradient differs at step 1"),
        ("random", "[34]", "the random state differs at step 2"),
        ("frozen", "[23]", "the frozen weights differ at step 2"),
        ("counter", "[23]", "the number of batches differs at step 2"),
    ],
)
def test_the_cause_is_named_under_accumulation(fault, checkpoints, headline):
    report = failure(accumulating, fault, checkpoints=checkpoints)
    assert str(report).splitlines()[0].endswith(headline)


class Warmup:
    def __init__(self):
        self.calls = 0


def warms_up(folder, checkpoint, fault):
    torch.manual_seed(0)
    model, warmup, done = nn.Linear(2, 1), Warmup(), 0
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    scaler = torch.amp.GradScaler("cpu", growth_interval=2)
    if checkpoint:
        weights, done, scale = torch.load(checkpoint)
        model.load_state_dict(weights)
        warmup.calls = 0 if fault == "counter" else done
        if fault != "scaler":
            scaler.load_state_dict(scale)
    for step in range(done + 1, 5):
        warmup.calls += 1
        optimizer.zero_grad()
        scaler.scale(model(torch.ones(2)).sum() * warmup.calls).backward()
        scaler.step(optimizer)
        scaler.update()
        if step % 2 == 0:
            torch.save((model.state_dict(), step, scaler.state_dict()), folder / f"{step}.pt")
    return {"model": model, "warmup": warmup, "scale": scaler.get_scale()}


def test_a_lost_counter_is_named_when_the_steps_show_nothing():
    assert_resumes(partial(warms_up, fault=None))
    first_line = str(failure(warms_up, "counter")).splitlines()[0]
    assert first_line.endswith("the runs part at step 3; result['warmup'].calls: 4 became 2")


def test_a_lost_scaler_shows_in_its_returned_scale():
    assert [each.path for each in failure(warms_up, "scaler").findings] == [
        "result['scale']",
        "4.pt[2]['scale']",
    ]
