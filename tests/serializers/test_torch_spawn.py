"""`spawn` on each system, with no library but torch."""

import multiprocessing
import os
import threading

import pytest
from support import check, datasets, only

from pytest_roundtrip import OptionError

on_posix = pytest.mark.skipif(os.name != "posix", reason="spawn passes descriptors")


@on_posix
def test_tensors_and_shared_values_reach_the_worker():
    dataset = datasets.Rows(count=multiprocessing.get_context("spawn").Value("i"))
    report = check(dataset, "spawn", use=datasets.first)
    assert report.ok, str(report)


@on_posix
def test_what_a_worker_cannot_take_or_use_is_found():
    assert only(check(datasets.Rows(lock=threading.Lock()), "spawn")).path == "obj.lock"
    assert only(check(datasets.Sharded(), "spawn", use=datasets.first)).kind == "use"


@pytest.mark.skipif(os.name == "posix", reason="spawn works here")
def test_windows_is_told_what_it_needs():
    with pytest.raises(OptionError, match="needs Linux or macOS"):
        check(datasets.Rows(), "spawn")
