"""The executors' corpus gets the same verdicts when its hooks need the test's process group."""

import sys

import pytest
import torch
import torch.distributed as dist
from support import check
from support.corpus import SERIALIZERS, assert_verdict, before_each_dump, each_case

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="gloo is tested only on Linux")


@pytest.fixture
def one_rank(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # torch replaces it
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


@each_case
@pytest.mark.usefixtures("one_rank")
def test_a_rank_gives_the_same_verdict(monkeypatch, make, options, first):
    before_each_dump(monkeypatch, lambda: dist.all_reduce(torch.ones(1)))
    report = check(make(), SERIALIZERS, **options)
    assert_verdict(report, first)
    assert "it needs the test's process group" in str(report)
