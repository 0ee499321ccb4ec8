"""The environment that `torchrun` gives each rank, and which rank is to blame for a failure."""

import re
import sys
from typing import Final

from .. import _libraries
from .._errors import OptionError
from .._system.real import os

MOST_RANKS: Final = 16
# What the others raise when a rank is gone.
_LOST_PEER: Final = re.compile(
    r"Connection (closed|reset)|Broken pipe|remote process exited|Dist(Network|Store|Backend)Error"
)


def require_outside_a_rank() -> None:
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise OptionError(
            "this check starts its own ranks, so run this test without torchrun, and pass ranks="
        )


def require_available(counts: list[int]) -> None:
    if (most := max(counts)) > MOST_RANKS:
        raise OptionError(f"a run may have at most {MOST_RANKS} ranks; got {most:,}")
    if sys.platform == "win32":
        raise OptionError("ranks= passes a socket to rank 0, which needs Linux or macOS")
    try:
        is_available = _libraries.load("torch.ranks").is_available()
    except ImportError as error:
        raise OptionError(f"ranks= needs torch, which can't be imported: {error}") from None
    if not is_available:
        raise OptionError("ranks= needs torch.distributed, which this build of torch doesn't have")


def variables(rank: int, count: int, given: dict[str, str]) -> dict[str, str]:
    """Return the test's variables, with those of one rank on one machine, apart from the port."""
    defaults = {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "TORCH_NCCL_ASYNC_ERROR_HANDLING": 1,
        **({"OMP_NUM_THREADS": 1} if count > 1 else {}),
    }
    own = {
        **dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), rank),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), count),
        "GROUP_RANK": 0,
        "GROUP_WORLD_SIZE": 1,
        "ROLE_NAME": "default",
        "MASTER_ADDR": "127.0.0.1",
        "TORCHELASTIC_RESTART_COUNT": 0,
        "TORCHELASTIC_MAX_RESTARTS": 0,
        "TORCHELASTIC_RUN_ID": "roundtrip",
        "TORCHELASTIC_USE_AGENT_STORE": True,
    }
    return {name: str(value) for name, value in (defaults | given | own).items()}


def only_follows(description: str) -> bool:
    """Say whether an error is what a rank gets when another rank has failed."""
    return bool(_LOST_PEER.search(description))
