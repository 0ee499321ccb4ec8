import pytest


def test_fixture(roundtrip): ...


@pytest.mark.roundtrip(protocols=[2, 5])
class TestMarked:
    def test_method(self): ...

    @pytest.mark.roundtrip(serializers="dill")
    def test_device(self, roundtrip_device): ...


def test_unrelated(): ...
