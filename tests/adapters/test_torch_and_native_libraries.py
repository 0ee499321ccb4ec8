"""Planted faults in native types, and the rules that need torch."""

import datetime
import sys
from unittest import mock

import fsspec
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import torch
from support import AsIs, Box, Drops, check, faults, found, noted, only, planted, topics
from tokenizers import Tokenizer, models
from torch import nn
from torch.nn.utils import parametrizations

from pytest_roundtrip import CheckerError


def tokenizer(word="a", special=False):
    made = Tokenizer(models.WordLevel({word: 0}, unk_token=word))
    made.encode_special_tokens = special
    return made


@pytest.mark.parametrize(
    ("obj", "other", "path"),
    [
        (pl.DataFrame({"a": [1, 2]}), pl.DataFrame({"a": [1]}), "obj['a']"),
        (pl.DataFrame({"a": [1], "b": [1]}), pl.DataFrame({"b": [1], "a": [1]}), "obj"),
        (pl.Series([1]), pl.Series([1], dtype=pl.Int8), "obj.dtype"),
        (pl.Series([1, 2]).set_sorted(), pl.Series([1, 2]), "obj.flags['SORTED_ASC']"),
        (pl.Series([1]).cast(pl.Datetime("ns")), pl.Series([2]).cast(pl.Datetime("ns")), "obj[0]"),
        (
            pl.Series([{"a": [datetime.date.min]}]),
            pl.Series([{"a": [datetime.date.max]}]),
            "obj[0]['a'][0].year",
        ),
        (pa.array([1, 2, None])[1:], pa.array([2, 0]), "obj[1]"),
        (pa.array([1], pa.timestamp("ns")), pa.array([2], pa.timestamp("ns")), "obj[0]"),
        (
            pa.array(["a"]).dictionary_encode(),
            pa.array(["b"]).dictionary_encode(),
            "obj.dictionary[0]",
        ),
        (pa.table({"a": [1]}, metadata={"unit": "m"}), pa.table({"a": [1]}), "obj.schema.metadata"),
        (pa.field("a", pa.int8(), nullable=False), pa.field("a", pa.int8()), "obj.nullable"),
        (pa.py_buffer(b"a"), pa.py_buffer(b"b"), "obj.to_pybytes()"),
        (tokenizer("a"), tokenizer("b"), "obj"),
        (tokenizer(), tokenizer(special=True), "obj.encode_special_tokens"),
    ],
    ids=lambda each: each if type(each) is str else type(each).__name__,
)
def test_a_native_object_passes_and_a_planted_fault_does_not(obj, other, path):
    assert not noted(check(obj, "pickle4,dill"))
    assert ("mismatch", path) in faults(planted(obj, lambda _: other))


def test_an_array_that_native_code_copies_is_only_a_note():
    from scipy.spatial import cKDTree
    from sklearn.neighbors import KDTree

    data = np.ones((2, 2))
    assert planted([data, KDTree(data)], lambda _: [data.copy(), KDTree(data.copy())]).ok
    assert check([data, cKDTree(data)]).ok
    assert faults(planted([data, data], lambda _: [data.copy(), data.copy()])) == [
        ("mismatch", "obj[1]")
    ]


def test_global_generators_views_and_parametrized_classes_get_their_notes():
    assert noted(check([np.random.mtrand._rand, torch.default_generator], "deepcopy")) == {
        ("identity", "obj[0]"),
        ("identity", "obj[1]"),
    }
    assert topics(check(torch.zeros(10**6)[:2])) == {"size"}
    assert not topics(check(torch.zeros(10**6)))
    assert "identity" in topics(check(parametrizations.weight_norm(nn.Linear(2, 2)), "deepcopy"))


def test_grad_dtype_is_a_note():
    weight = nn.Parameter(torch.ones(2))
    assert not check(weight).notes
    weight.grad_dtype = torch.float64
    assert "grad_dtype" in check(weight).notes[0].message


def train(model):
    model(torch.ones(1)).backward()


@pytest.mark.parametrize("new_process", [False, True])
def test_only_the_gradients_that_use_adds_are_compared(new_process):
    train(model := nn.Linear(1, 1))
    assert check(model, use=train, new_process=new_process).ok
    model.bias.register_hook(torch.neg)
    assert only(check(model, use=train, new_process=new_process)).path == "obj.bias.grad"
    assert check(model, use=train, ignore="grad").ok


@pytest.mark.parametrize("library", [torch, np])
def test_arrays_that_differ_by_rounding_get_a_tolerance_that_passes(library):
    def use(obj):
        return library.asarray([100.0, 0.0], dtype=library.float32) + 1e-5 * len(vars(obj))

    assert "rtol=1e-06, atol=0.0001 would" in str(check(Drops(lost=1), ignore="lost", use=use))
    assert check(Drops(lost=1), ignore="lost", use=use, rtol=1e-6, atol=1e-4).ok


def test_an_error_in_reading_a_tensor_is_raised():
    broken = mock.patch.object(torch.Tensor, "is_conj", side_effect=RuntimeError("broken"))
    with broken, pytest.raises(CheckerError, match=r"obj\.weight .*broken"):
        check(nn.Linear(1, 1))


def test_a_weights_only_error_names_the_global_to_allow():
    assert "GLOBAL support.Box" in only(check(Box(), "torch_weights_only")).message


def script(source):
    return torch.jit.CompilationUnit(source).run


def frozen_quantized(seed):
    torch.manual_seed(seed)
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(2, 2)).eval())
    return torch.jit.freeze(torch.jit.script(model))


class Scales(nn.Module):
    def __init__(self, value):
        super().__init__()
        self.value = value

    def forward(self, x):
        return x + self.value[0]


class Dequantizes(Scales):
    def forward(self, x):
        return torch.ops.quantized.add(x, self.value, 1.0, 0)


TWO_LISTS = "def run(x: int):\n    a = [x]\n    b = [x]\n    a.append(1)\n    return {}\n"


def quantized(scale):
    value = torch._make_per_tensor_quantized_tensor(torch.ones(2, dtype=torch.uint8), scale, 0)
    return torch.jit.freeze(torch.jit.script(Dequantizes(value).eval()))


@pytest.mark.parametrize(
    ("make", "first", "second", "path"),
    [
        (lambda name: script(TWO_LISTS.format(name)), "a", "b", "obj.code"),
        (frozen_quantized, 0, 1, "obj.forward.code"),
        (quantized, 1.0, 2.0, "obj.forward.code"),
        (lambda kind: torch.jit.script(Scales(kind([1, 2]))), list, tuple, "obj.value"),
    ],
    ids=["list literals", "packed weights", "quantized constant", "list against tuple"],
)
def test_torchscripts_listing_loses_nothing(make, first, second, path):
    assert planted(make(first), lambda _: make(first), through=AsIs).ok
    report = planted(make(first), lambda _: make(second), through=AsIs)
    assert ("mismatch", path) in faults(report)


class SavesWeights(Box):
    def __getstate__(self):
        torch.save({}, self.on_dump)
        return vars(self)

    def __setstate__(self, state):
        vars(self).update(state)
        torch.save({}, self.on_load)


@pytest.mark.skipif(sys.platform != "linux", reason="the guard is whole only on Linux")
@pytest.mark.parametrize("new_process", [False, True])
def test_a_load_cannot_overwrite_a_checkpoint_with_torch_save(tmp_path, new_process):
    torch.save([1], checkpoint := tmp_path / "best.pt")
    obj = SavesWeights(on_dump=tmp_path / "last.pt", on_load=checkpoint)
    assert found(obj, new_process=new_process) == {("mutation", "obj.on_load")}
    assert torch.load(checkpoint) == [1]
    assert not found(SavesWeights(on_dump=checkpoint, on_load=tmp_path / "new.pt"))


def test_a_file_system_is_compared_without_its_process():
    system = fsspec.filesystem("file", auto_mkdir=True)
    assert check([system], new_process=True).ok
    assert faults(planted([system], lambda _: [fsspec.filesystem("file")])) == [
        ("mismatch", "obj[0].auto_mkdir"),
        ("mismatch", "obj[0].storage_options['auto_mkdir']"),
    ]
