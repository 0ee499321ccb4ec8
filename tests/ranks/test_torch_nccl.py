"""NCCL takes a GPU for each rank, so these use as many as there are, up to two."""

from functools import partial

import pytest
import torch
from support.cuda import needs_cuda, not_simulated
from support.distributed import sharded
from support.simulations import failure

from pytest_roundtrip import assert_resumes

pytestmark = [
    pytest.mark.cuda,
    needs_cuda,
    not_simulated("NCCL"),
]


def test_a_sharded_run_resumes_and_a_planted_fault_is_named():
    program, ranks = partial(sharded, device="cuda"), min(torch.cuda.device_count(), 2)
    assert_resumes(program, ranks=ranks)
    message = failure(program, "last shard", ranks=ranks).findings[0].message
    assert "'exp_avg' of FSDPSequential.0.weight differs" in message
