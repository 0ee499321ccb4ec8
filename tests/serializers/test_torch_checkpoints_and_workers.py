"""What a checkpoint may hold, and what a worker does and doesn't get."""

import copy
import multiprocessing
from multiprocessing import shared_memory

import numpy as np
import pytest
import torch
from support import Box, check, faults, noted, only
from support import datasets as d
from torch import nn

from pytest_roundtrip import RoundtripError, Serializer, assert_roundtrip

SPAWN = multiprocessing.get_context("spawn")


def start():
    model, alpha = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)), nn.Parameter(torch.rand(1))
    optimizers = [torch.optim.AdamW(model.parameters()), torch.optim.SGD([alpha], 0.1)]
    plain = {"epoch": 0, "best": None, "order": torch.randperm(9), "noise": torch.Generator()}
    return {"model": model, "alpha": alpha, "optimizers": optimizers, **plain}


def test_a_checkpoint_holds_plain_values_tensors_and_generators():
    run = start() | {"epoch": 7, "best": 0.5, "noise": torch.Generator().manual_seed(3)}
    restored = assert_roundtrip(run, serializers="state_dict", fresh=start, strict="bookkeeping")
    assert (restored["epoch"], restored["noise"].initial_seed()) == (7, 3)
    assert only(check(run, "state_dict", fresh=lambda: start() | {"new": 1})).path == "obj['new']"


class Keeps(Box):
    def state_dict(self):
        return {"kept": self.kept}

    def load_state_dict(self, state):
        self.kept = state["kept"]


class Stream(Keeps):
    def __iter__(self):
        yield 1


@pytest.mark.parametrize(
    ("obj", "path"),
    [
        ({"a": Keeps(kept=[1, np.ones(1)])}, "obj['a'].state_dict()['kept'][1]"),
        ({"a": Keeps(kept=1), "b": Box()}, "obj['b']"),
    ],
)
def test_the_entry_that_weights_only_refuses_is_named(obj, path):
    finding = only(check(obj, "state_dict", fresh=lambda: {"a": Keeps()}))
    assert (finding.kind, finding.path) == ("load", path)


@pytest.mark.parametrize(
    ("cls", "advice"), [(Keeps, "its object's state_dict"), (Stream, "resumes")]
)
def test_advice_on_buffers_is_only_for_modules(cls, advice):
    text = str(check(cls(kept=1, other=torch.ones(1)), "state_dict", fresh=cls))
    assert (advice in text, "register_buffer" in text) == (True, False)


def test_a_part_in_another_mode_than_its_model_is_noted():
    (run := start())["model"].eval()
    assert "bookkeeping" not in dict(noted(check(run, "state_dict", fresh=start)))
    run["model"][1].train()
    report = check(run, "state_dict", fresh=start, strict="bookkeeping")
    assert only(report).path == "obj['model'][1].training"


def test_only_a_parameter_groups_order_is_layout_in_any_format():
    def reverse(table):
        items = list(table.items())[::-1]
        table.clear()
        table.update(items)

    def reversing(part):
        return [Serializer("own", copy.deepcopy, lambda made: (reverse(part(made)), made)[1])]

    obj = Box(optimizer=start()["optimizers"][1], table={"a": 1, "b": 2})
    report = check(obj, reversing(lambda made: made.optimizer.param_groups[0]))
    assert ("layout", "obj.optimizer.param_groups[0]") in noted(report)
    assert only(check(obj, reversing(lambda made: made.table))).path == "obj.table"


def test_safetensors_takes_a_dict_of_modules_and_other_objects():
    def build():
        return {"model": nn.Linear(2, 2), "mean": Keeps(kept=torch.rand(2))}

    assert check(build(), "safetensors", fresh=build).ok
    other = check(build(), "safetensors", fresh=lambda: build() | {"model": nn.Linear(2, 2, False)})
    assert "model.bias" in only(other).message


def multiply(_):
    return torch.ones(1, 1, requires_grad=True) @ torch.tensor([[0.1]])


@pytest.mark.parametrize("mode", [torch.no_grad, lambda: torch.autocast("cpu")])
def test_a_worker_does_not_get_the_tests_modes(mode):
    with mode():
        assert faults(check([], "spawn", use=multiply)) == [("use", "use(obj)")]
        assert check([], use=multiply, new_process=True).ok
    assert check([], "spawn", use=multiply).ok


def write_everywhere(shared):
    shared.raw.value += 1
    shared.array[0] += 1
    shared.block.buf[0] += 1
    was_set = shared.event.is_set()
    shared.event.set()
    return (
        shared.raw.value,
        shared.array[0],
        shared.block.buf[0],
        was_set,
        shared.slots.acquire(False),
    )


def test_shared_memory_is_put_back_after_the_workers_use():
    block = shared_memory.SharedMemory(create=True, size=1)
    shared = Box(raw=SPAWN.RawValue("i"), array=SPAWN.Array("d", 2, lock=False), block=block)
    vars(shared).update(event=SPAWN.Event(), slots=SPAWN.Semaphore(1))
    try:
        report = check(shared, "spawn", use=write_everywhere)
        assert (report.ok, shared.raw.value, block.buf[0]) == (True, 1, 1), str(report)
    finally:
        block.close()
        block.unlink()


class OnlyInAWorker(Box):
    def __setstate__(self, state):
        assert multiprocessing.parent_process() is not None
        vars(self).update(state)


def test_a_copy_that_cannot_be_loaded_here_is_never_none():
    with pytest.raises(RoundtripError, match="cannot be loaded"):
        assert_roundtrip(OnlyInAWorker(a=1), serializers="spawn")


def test_a_worker_whose_shard_is_empty_may_stop():
    assert check(d.OnlyForTheFirstWorker(), "spawn", use=lambda rows: next(iter(rows))).ok


def test_a_generator_that_use_leaves_alone_does_not_repeat():
    assert not check(d.Rows(unused=np.random.default_rng()), "spawn", use=d.first).notes
