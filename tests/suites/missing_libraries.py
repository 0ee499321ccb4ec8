import pytest


def test_device(roundtrip_device): ...


@pytest.mark.roundtrip(serializers="torch_save")
def test_saves(): ...


@pytest.mark.skip
@pytest.mark.roundtrip(serializers="torch_save")
def test_skips_first(): ...
