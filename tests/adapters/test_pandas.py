import numpy as np
import pandas as pd
import pytest
from support import EIGHT, check, faults, only, planted


def frame():
    columns = {
        "n": [1.0, np.nan],
        "text": ["a", None],
        "kind": pd.Categorical(["a", "b"]),
        "when": pd.date_range("2020", periods=2, tz="UTC"),
        "maybe": pd.array([1, None]),
        "month": pd.period_range("2020", periods=2, freq="M"),
        "span": pd.interval_range(0, 2),
    }
    made = pd.DataFrame(columns)
    made.attrs["source"] = "a"
    return made


def test_healthy_objects_pass_before_and_after_use():
    objects = [frame(), frame().when, frame().set_index(["n", "kind"]), pd.Period("2020"), pd.NaT]
    objects += [pd.DataFrame(np.ones((2, 2)), columns=["a", "a"]).T.T, pd.offsets.BDay()]
    report = check(objects, [*EIGHT, "deepcopy"], use=str)
    assert report.ok, str(report)


@pytest.mark.parametrize(
    ("change", "path"),
    [
        (lambda f: f.assign(n=[2.0, np.nan]), "obj['n']"),
        (lambda f: f.astype({"n": "float32"}), "obj['n']"),
        (lambda f: f.assign(maybe=pd.array([1, 2])), "obj['maybe'][1]"),
        (lambda f: f.assign(kind=f.kind.cat.as_ordered()), "obj['kind'].dtype.ordered"),
        (lambda f: f.assign(when=f.when.dt.tz_convert("Europe/Paris")), "obj['when'].dtype"),
        (lambda f: f.rename_axis("row"), "obj.index.names[0]"),
        (lambda f: f.set_axis(range(1, 3)), "obj.index"),
        (lambda f: f.attrs.clear(), "obj.attrs['source']"),
    ],
)
def test_a_planted_change_is_found_where_it_is(change, path):
    assert {finding.path for finding in planted(frame(), change).findings} == {path}


def test_a_timestamps_nanoseconds_count():
    report = planted(pd.Timestamp(1), lambda _: pd.Timestamp(2))
    assert ("mismatch", "obj.nanosecond") in faults(report)


def test_an_offset_is_compared_by_more_than_its_name():
    custom = pd.offsets.CustomBusinessDay(holidays=["2020-01-02"])
    by_calendar = pd.offsets.CustomBusinessDay(calendar=np.busdaycalendar(holidays=["2020-01-03"]))
    days = pd.date_range("2020", periods=1, freq=custom)
    healthy = [custom, by_calendar, days, pd.DateOffset(months=1), pd.offsets.BusinessHour()]
    report = check(healthy, [*EIGHT, "deepcopy"], use=str)
    assert report.ok, str(report)
    plain = pd.offsets.CustomBusinessDay()
    assert planted(custom, lambda _: plain).findings[0].path == "obj.holidays"
    lost = planted(days, lambda _: pd.date_range("2020", periods=1, freq=plain))
    assert lost.findings[0].path == "obj.freq.holidays"
    midnight = pd.offsets.BDay(normalize=True)
    assert only(planted(midnight, lambda _: pd.offsets.BDay())).path == "obj.normalize"


class Named(pd.DataFrame):
    _name = None


def test_a_frames_own_private_name_counts():
    named = Named({"a": [1]})
    named._name = "train"
    assert only(check(named)).path == "obj._name"
