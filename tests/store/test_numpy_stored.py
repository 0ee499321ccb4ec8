"""An array that was recorded must be in the old copy, whatever holds it."""

import pytest

LIBRARY = """
import numpy as np
class Model:
    def __init__(self):
        self.named, self.layers = {"w": np.ones(3), "deep": {"b": np.ones(1)}}, [np.ones(2)] * 1
        self.layers.append(np.ones(2))
        self.bias = np.ones(1)
        #init
    def __setstate__(self, state):
        vars(self).update(state)
        #load
def test_it(roundtrip): roundtrip.stored(Model(), "model")
"""


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("#load", "del self.named['w']", "obj.named?'w'?"),
        ("#load", "del self.named['deep']", "obj.named?'deep'??'b'?"),
        ("#load", "del self.layers[0]", "obj.layers?1?"),
        ("#load", "del self.bias; Model.bias = None", "obj.bias"),
        ("#init", "self.named['new'] = np.ones(3); self.layers.append(np.ones(1))", None),
        ("#load", "self.first = self.named['deep']['b']", None),
    ],
)
def test_a_lost_array(pytester, run_here, old, new, lost):
    pytester.makepyfile(LIBRARY)
    run_here("--roundtrip-store=v1").assert_outcomes(passed=1)
    pytester.makepyfile(LIBRARY.replace(old, new))
    result = run_here()
    assert result.ret == bool(lost)
    result.stdout.fnmatch_lines(
        [f"E *{lost}: the old copy lacks this array*" if lost else "*note*"]
    )
