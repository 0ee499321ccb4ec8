"""One corpus goes through every executor, and gets the same verdicts from each."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import check, count_forks
from support.corpus import SERIALIZERS, Parks, assert_verdict, before_each_dump, each_case

from pytest_roundtrip import RoundtripError
from pytest_roundtrip._run import side_by_side

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guard is whole only on Linux")


@pytest.fixture(params=["inline", "one child", "side by side", "quick trials", "without fork"])
def executor(request, monkeypatch):
    """Returns the options that choose it, and the least number of forks that it makes."""
    if request.param == "quick trials":
        monkeypatch.setattr(
            side_by_side,
            "quick_trials",
            lambda _, codecs: {codec.name for codec in codecs if codec.quick_trial},
        )
    if request.param in ("side by side", "quick trials"):
        monkeypatch.setattr(
            side_by_side, "_number_of_children", lambda _, codecs: min(2, len(codecs))
        )
    if request.param == "without fork":
        monkeypatch.delattr(os, "fork")
    forks = {"one child": 1, "side by side": 2, "quick trials": 2}.get(request.param, 0)
    return {"crash_guard": "never" if request.param == "inline" else "always"}, forks


@each_case
def test_every_executor_gives_the_same_verdict(executor, make, options, first):
    chosen, least_forks = executor
    forks = count_forks()
    assert_verdict(check(make(), SERIALIZERS, **options, **chosen), first)
    assert len(forks) >= least_forks if least_forks else not forks


@each_case
def test_the_fixture_gives_the_same_verdict_or_a_copy(roundtrip, make, options, first):
    obj = make()
    if first:
        with pytest.raises(RoundtripError) as caught:
            roundtrip(obj, serializers=SERIALIZERS, **options)
        assert_verdict(caught.value.report, first)
    elif "raises" in options:
        assert roundtrip(obj, serializers=SERIALIZERS, **options) is None
    else:
        copy = roundtrip(obj, serializers=SERIALIZERS, **options)
        assert copy is not obj
        assert pickle.dumps(copy) == pickle.dumps(obj)


@each_case
def test_a_new_process_gives_the_same_verdict(make, options, first):
    if isinstance(obj := make(), Parks):  # what it parked stays in this process
        first = "load", "obj"
    assert_verdict(check(obj, SERIALIZERS, new_process=True, **options), first)


@each_case
def test_a_hook_that_needs_a_thread_gets_the_same_verdict(monkeypatch, make, options, first):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        before_each_dump(monkeypatch, lambda: pool.submit(int).result())
        report = check(make(), SERIALIZERS, **options)
    assert_verdict(report, first)
    assert "a hook waits for one of the test's threads" in str(report)
