import pytest

only = pytest.mark.roundtrip(serializers="dill", devices="cpu")


@pytest.mark.roundtrip(protocols=[0], devices="cpu,meta")
@pytest.mark.parametrize("obj", [pytest.param(lambda: 1, marks=only)])
def test_parameter(roundtrip, roundtrip_device, obj):
    roundtrip(obj)


def test_applied(roundtrip, request):
    request.applymarker(only)
    roundtrip(lambda: 1)
