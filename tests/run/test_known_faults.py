"""`Known` covers the findings that fit it, and no others."""

import pytest
from support import Drops, check, where

from pytest_roundtrip import Known


@pytest.mark.parametrize(
    ("known", "left"),
    [
        (Known("why"), []),
        (Known("why", match="was 1"), [("mismatch", "obj.b_lost")]),
        (Known("why", path="obj.a"), [("mismatch", "obj.b_lost")]),
        ([Known("why", path="lost"), Known("why", "mismatch", match="was 2")], []),
        ([Known("why"), Known("why", path="obj.c")], [("xpass", "obj")]),
        (
            Known("why", "load"),
            [("mismatch", "obj.b_lost"), ("mismatch", "obj.a.lost"), ("xpass", "obj")],
        ),
    ],
)
def test_a_known_fault_covers_only_what_fits_it(known, left):
    report = check(Drops(a=Drops(lost=1), b_lost=2), xfail={"pickle5": known})
    assert where(report.findings) == left


@pytest.mark.parametrize("fields", [{"kind": "dumps"}, {"path": "a[0]"}, {"match": "("}])
def test_a_bad_known_fault_is_refused_at_once(fields):
    with pytest.raises(ValueError, match=r"unknown kind|neither an attribute|not a regular"):
        Known("why", **fields)


def test_many_known_differences_hide_no_new_one():
    rows, known = [Drops(lost=1) for _ in range(300)], Known("old", path="obj['rows']")
    report = check({"rows": rows}, xfail={"pickle5": known})
    assert (report.ok, "100 more" in str(report)) == (True, False)
    report = check({"rows": rows, "deep": [[Drops(lost=1)]]}, xfail={"pickle5": known})
    assert [finding.path for finding in report.findings] == ["obj['deep'][0][0].lost"]
