import json

import pytest
from torch import nn

from pytest_roundtrip import Known, Serializer

AS_JSON = Serializer("as_json", json.dumps, json.loads)


@pytest.mark.roundtrip(serializers="state_dict,safetensors,spawn")
def test_layer(roundtrip, roundtrip_device):
    def build():
        return nn.Linear(2, 2, device=roundtrip_device)

    roundtrip(build(), fresh=build)


@pytest.mark.roundtrip(
    serializers=[AS_JSON, "joblib"], xfail={"as_json": Known("no tuples", path="obj['pair']")}
)
def test_pair(roundtrip):
    roundtrip({"pair": (1, 2)})
