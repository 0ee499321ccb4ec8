import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

few = settings(max_examples=5, deadline=None)


@few
@given(st.lists(st.integers()))
def test_function(roundtrip, value):
    assert roundtrip(value) == value


@pytest.mark.roundtrip(protocols=5, devices="cpu")
class TestMethods:
    @few
    @given(st.lists(st.integers()))
    def test_method(self, roundtrip, roundtrip_device, value):
        assert roundtrip(value) == value
