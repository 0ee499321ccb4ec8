"""Each private name of another library that the plugin reads is there, and isn't vital."""

import pydoc

import pytest
import torch
from support import Drops, check, noted, only
from support.hostile import ActsWhenDropped

from pytest_roundtrip._adapters.torch import devices as torch_devices

NAMES = [
    "cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID",
    "hypothesis.internal.conjecture.junkdrawer._gc_cumulative_time",
    "torch.cuda._lazy_seed_tracker",
    "torch.cuda._is_in_bad_fork",
    "torch.cuda._lazy_init",
    "torch.mps._is_in_bad_fork",
    "torch.serialization._open_zipfile_writer_file",
]


@pytest.mark.parametrize("name", NAMES)
def test_the_name_is_there_and_a_check_survives_without_it(name, monkeypatch, tmp_path):
    assert pydoc.locate(name) is not None
    monkeypatch.setitem(torch_devices._BUILT, "cuda", lambda: True)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", id)
    monkeypatch.setattr(torch.cuda, "is_initialized", bool)  # or torch itself would need the names
    obj = [torch.ones(1), Drops(lost=1), ActsWhenDropped(path=tmp_path, is_copy=False, act=id)]
    with monkeypatch.context() as patch:
        patch.delattr(name)
        assert only(check(obj, ignore="is_copy")).path == "obj[1].lost"


def test_pytests_private_names_are_there(pytestconfig, request):
    assert hasattr(pytestconfig, "_get_unknown_ini_keys")
    assert hasattr(pytestconfig, "_inicfg") == (pytest.version_tuple >= (9,))
    assert hasattr(request, "_arg2fixturedefs")


def test_an_adapter_that_falls_back_says_what_it_cannot_read(monkeypatch):
    import polars as pl

    assert not noted(check(pl.Series([1, 2])))
    monkeypatch.delattr(pl.DataType, "is_temporal")  # as in polars 0.18
    assert ("opaque", "obj") in noted(check(pl.Series([1, 2])))
