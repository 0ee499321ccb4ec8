"""Print the peak memory, in MB, of a process that round-trips 1 GB of weights."""

import pickle
import resource
import sys

from torch import nn

from pytest_roundtrip import assert_roundtrip

module = nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(16)))
if sys.argv[1] == "bare":
    copy = pickle.loads(pickle.dumps(module, 5))
else:
    copy = assert_roundtrip(module, serializers="pickle5")
print(
    resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    / (2**20 if sys.platform == "darwin" else 2**10)
)
