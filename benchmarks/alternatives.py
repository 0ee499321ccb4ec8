"""Count how many of torch's known faults the usual one-line checks see."""

import os
import pickle
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import dill
import torch

from pytest_roundtrip import roundtrip_report
from pytest_roundtrip.conformance._catalog import CASES
from pytest_roundtrip.conformance._faults import by_serializer


def by_hand(obj: Any) -> bool:
    pickle.loads(pickle.dumps(obj, 4))
    return True


def passes(check: Callable[[Any], object], obj: Any) -> bool:
    """Run the check in a child, as pytest-forked would."""
    if (pid := os.fork()) == 0:
        torch.set_num_threads(1)
        try:
            os._exit(not check(obj))
        finally:
            os._exit(1)
    return not os.waitpid(pid, 0)[1]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for serializer, check in (("pickle4", by_hand), ("dill", dill.pickles)):
        counts: Counter[tuple[str, str]] = Counter()
        for name, case in CASES.items():
            group = "faulty" if serializer in by_serializer(name, "cpu") else "healthy"
            report = roundtrip_report(case.build(), serializers=serializer, use=case.use)
            counts[group, "objects"] += 1
            counts[group, "failed by roundtrip"] += not report.ok
            counts[group, f"failed by {check.__name__}"] += not passes(check, case.build())
        print(serializer, *(f"{g}, {what}: {n}" for (g, what), n in counts.items()), sep="\n  ")
