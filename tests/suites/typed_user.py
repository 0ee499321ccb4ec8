"""A user's file. Each `type: ignore` marks a mistake that the plugin's types must catch."""

import json

from pytest_roundtrip import Known, Roundtrip, Serializer, assert_stored, roundtrip_report


def test_typed(roundtrip: Roundtrip) -> None:
    mine = Serializer("json", json.dumps, json.loads)
    copy: list[int] = roundtrip([1], serializers=["dill", mine], strict=["grad"], compare="all")
    roundtrip(copy, xfail={"dill": [Known("why", kind="dump"), "a reason"]})
    roundtrip.stored(copy, "name", rtol=1e-5)
    assert_stored(copy, file="old.pkl")
    text: str = roundtrip([1])  # type: ignore[assignment]
    roundtrip(text, compare="weight")  # type: ignore[arg-type]
    roundtrip(text, protocol=5)  # type: ignore[call-arg]
    Known("why", kind="dumps")  # type: ignore[arg-type]
    assert roundtrip_report(text).findings[0].kind != "dumps"  # type: ignore[comparison-overlap]
