"""Runs with ranks, on gloo. They go by the number of ranks, since each has its warm processes."""

import os
import socket
import sys
import time
from functools import partial

import psutil
import pytest
import torch
from support import only, savers
from support.distributed import failing, replicated, save_in_the_background, sharded
from support.simulations import failure

from pytest_roundtrip import OptionError, assert_resumes
from pytest_roundtrip._system import real

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="gloo is tested only on Linux"),
]
ROUNDING = {"rtol": 1e-4, "atol": 1e-6}


def test_state_that_only_rank_0_saves():
    assert_resumes(replicated, ranks=2)
    finding = failure(replicated, "rank 0's", ranks=2).findings[0]
    assert (finding.path, finding.message.endswith("1.pt, rank 1)")) == ("result['seen']", True)


def first_fault(program, fault, **options):
    """Return the first message on the program with this fault, once it has passed without."""
    assert_resumes(program, **options)
    message = failure(program, fault, **options).findings[0].message
    assert "batch" not in message
    return message


@pytest.mark.parametrize(
    ("program", "fault", "cause"),
    [
        (partial(replicated, zero=True), "optimizer", "on rank 1"),
        (sharded, "last shard", "'exp_avg' of FSDPSequential.0.weight differs on rank 1"),
        (partial(sharded, save=save_in_the_background), "last shard", "on rank 1"),
        (partial(sharded, tensor_parallel=2), "last shard", "on rank 1"),
    ],
    ids=["zero", "uneven", "async", "tensor parallel"],
)
def test_a_healthy_program_passes_and_a_planted_fault_is_named(program, fault, cause):
    assert cause in first_fault(program, fault, ranks=2)


def waits_for_the_other_to_end(folder, checkpoint, fault):
    torch.distributed.init_process_group("gloo")
    with socket.create_server(("127.0.0.1", 0)) as server:
        torch.distributed.all_gather_object(addresses := [None, None], server.getsockname())
        with socket.create_connection(addresses[1 - torch.distributed.get_rank()]) as other:
            torch.distributed.barrier()
            if checkpoint:
                {"raises": lambda: 1 / 0, "hangs": lambda: other.recv(1)}[fault]()
    (folder / "1").touch(), (folder / "2").touch()
    return 1


def test_a_hang_names_where_each_rank_was_before_any_was_ended():
    failure(waits_for_the_other_to_end, "raises", ranks=2)  # its imports are then made
    finding = only(failure(waits_for_the_other_to_end, "hangs", ranks=2, timeout=5))
    assert (finding.kind, finding.message.count(": in <lambda>")) == ("timeout", 2)


def test_a_lost_optimizer_is_not_laid_to_the_order_of_sums():
    assert "would pass" not in str(failure(replicated, "optimizer", ranks=2))


def test_a_sharded_tensor_is_compared_whole():
    findings = failure(sharded, "last shard", ranks=2).findings
    assert "of 15 elements differ" in next(
        f.message for f in findings if f.path.endswith("0].weight")
    )


def test_ten_checks_whose_ranks_die_or_hang_leave_nothing(tmp_path, monkeypatch):
    def held():
        family = [process := psutil.Process(), *process.children(recursive=True)]
        ports = [each for member in family for each in member.net_connections("tcp")]
        return len(family), ports, process.num_fds(), list(tmp_path.iterdir())

    monkeypatch.setattr(real.tempfile, "tempdir", str(tmp_path))
    failure(failing, "dies", ranks=2)
    before = held()
    for number in range(10):
        fault = "dies" if number % 10 else "hangs"
        assert (
            "rank 1"
            in only(failure(failing, fault, ranks=2, timeout=2 + 60 * (fault == "dies"))).message
        )
    assert held() == before


def test_inside_a_rank_or_without_distributed_it_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_available", bool)
    with pytest.raises(OptionError, match="this build of torch"):
        assert_resumes(replicated, ranks=2)
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    with pytest.raises(OptionError, match="without torchrun"):
        assert_resumes(replicated)


def rank_1_saves(folder, before_step, after_step):
    """Each of the two functions is given the rank. A restart can't cope with half a save."""
    torch.distributed.init_process_group("gloo")
    rank, optimizer = torch.distributed.get_rank(), torch.optim.SGD([weight := torch.ones(1)], 1)
    weight.grad, saved = torch.ones(1), sorted(folder.iterdir())
    weight.copy_(torch.load(saved[-1] / "weight.pt") if saved else weight)
    for step in range(len(saved), 2):
        torch.distributed.barrier()
        before_step(rank)
        optimizer.step()
        after_step(rank)
        if rank == 1:
            (folder / str(step)).mkdir()
            torch.save(weight, folder / str(step) / "weight.pt")


def rank_0_is_late(rank):
    time.sleep(0 if rank else 0.2)


def rank_0_waits(rank):
    if rank == 0:
        torch.distributed.barrier()


def rank_1_lets_it_step(rank):
    for _ in range(1 + rank):
        torch.distributed.barrier()


@pytest.mark.parametrize(
    ("before_step", "after_step"),
    [(rank_0_is_late, bool), (rank_0_waits, rank_1_lets_it_step)],
    ids=["together", "in turn"],
)
def test_a_save_by_another_rank_is_a_save_however_the_ranks_step(before_step, after_step):
    program = partial(rank_1_saves, before_step=before_step, after_step=after_step)
    report = savers.failure(program, ranks=2)
    assert {(each.serializer, each.kind) for each in report.findings} == {("mid_save", "load")}
    assert before_step is rank_0_is_late or "ahead of rank 0" in str(report)


def test_a_sharded_optimizer_may_resume_on_other_ranks():
    assert_resumes(partial(replicated, zero=True), ranks=2, resume_ranks=3, **ROUNDING)


def test_more_and_fewer_ranks():
    options = {"ranks": 2, "resume_ranks": [3, 1], **ROUNDING}
    assert "'exp_avg'" in first_fault(sharded, "last shard", **options)


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("raises", "load", ["rank 2: failing raised ZeroDivisionError"]),
        ("dies", "crash", ["rank 2: SIGABRT"]),
        ("hangs", "timeout", ["rank 0: in barrier", "rank 2: in <lambda> (distributed.py"]),
    ],
)
def test_the_finding_is_that_of_the_rank_that_failed(fault, kind, words):
    failure(failing, "raises", ranks=3)  # so that no import has to fit into the timeout
    finding = only(failure(failing, fault, ranks=3, timeout=5))
    assert (finding.kind, [word for word in words if word not in finding.message]) == (kind, [])


def test_two_axes():
    program, options = partial(sharded, tensor_parallel=2), {"ranks": 4, "resume_ranks": 2}
    assert "'exp_avg'" in first_fault(program, "last shard", **options, **ROUNDING)


def test_four_ranks():
    message = first_fault(replicated, "optimizer", ranks=4, **ROUNDING)
    assert "is missing on rank 1, rank 2, rank 3" in message


def test_ddp_on_more_than_two_ranks_sums_in_another_order_after_a_restart():
    assert "would pass from this checkpoint" in str(failure(replicated, ranks=4))


def variables(folder, checkpoint):
    (folder / "1").touch(), (folder / "2").touch()
    raise LookupError(*map(os.environ.get, ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR")))


@pytest.mark.parametrize(
    ("ranks", "text"), [(1, "'0', '0', '1', '127.0.0.1'"), (None, "None, None")]
)
def test_only_ranks_gives_torchruns_environment(ranks, text):
    with pytest.raises(LookupError, match=text):
        assert_resumes(variables, ranks=ranks)
