import pytest


@pytest.fixture(scope="module")
def model(roundtrip_device):
    return [roundtrip_device]


def test_model(roundtrip, model):
    assert roundtrip(model) == ["cpu"]


@pytest.mark.parametrize("roundtrip_device", ["cpu:0"], indirect=True)
def test_own(roundtrip_device):
    assert roundtrip_device == "cpu:0"


def test_late(request):
    request.getfixturevalue("roundtrip_device")
