import time

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_roundtrip.strategies import fx_graphs, jagged_tensors, tensors


class Slow:
    def __setstate__(self, state):
        time.sleep(0.3)  # as on a busy machine, and more than the deadline


@settings(max_examples=12)
@given(st.one_of(tensors(), jagged_tensors(), fx_graphs()))
def test_drawn(roundtrip, drawn):
    vars(slow := Slow())["attribute"] = 1
    roundtrip([drawn, slow], serializers="pickle5", ignore="attribute")
