import numpy as np
import pytest
from support import EIGHT, Box, check, faults, kinds, only, planted, topics


class Measured(np.ndarray):
    pass


def test_healthy_arrays_pass():
    objects = [
        *(np.array([np.nan, -0.0]), np.array(3), np.zeros((0, 3)), np.array(["a", ""])),
        *(np.arange(24).reshape(4, 6)[::-2, ::3], np.broadcast_to(np.arange(3), (4, 3))),
        *(np.array([Box(a=1), None]), np.zeros(2, np.dtype("i1,f8", align=True))),
        *(np.ones(3, np.longdouble) / 3, np.array(["2020", "NaT"], "M8[D]"), np.matrix([[1]])),
        *(np.ma.array([1.0, 2.0], mask=[0, 1]), np.ma.array([1, 2]), np.ma.masked),
        *(np.float32(1), np.str_("a"), np.dtype("f4", metadata={"a": 1}), np.sin),
        *(np.random.default_rng(1), np.polynomial.Polynomial([1, 2])),
    ]
    report = check(objects, [*EIGHT, "deepcopy", "pickle5_oob"])
    assert report.ok, str(report)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (
            np.eye(2),
            np.ones((2, 2)),
            "2 of 4 elements differ, first at index [0, 1]: 0.0 became 1.0",
        ),
        (
            np.zeros(10**5),
            np.arange(10**5) // 99_999.0,
            "1 of 100,000 elements differ, first at index [99999]",
        ),
        (np.array([0j]), np.array([complex(0, -0.0)]), "1 of 1 elements"),
        (np.zeros(2, "i1,f8"), np.array([(0, 0), (0, 1)], "i1,f8"), "first at index [1]"),
        (np.array(["2020"], "M8[D]"), np.array(["NaT"], "M8[D]"), "1 of 1 elements"),
        (np.broadcast_to(np.arange(2), (5, 2)), np.zeros((5, 2), int), "5 of 10 elements"),
        (np.zeros(2, "f4"), np.zeros(2, "f8"), "dtype: float32 became float64"),
        (np.zeros(2), np.zeros((2, 1)), "shape: (2,) became (2, 1)"),
        (np.zeros(2).view(Measured), np.zeros(2), "type Measured became ndarray"),
        (np.zeros(1, np.dtype("f8", metadata={"a": 1})), np.zeros(1), "dtype metadata: missing"),
        (np.array([None, 1]), np.array([None, 2]), "1 became 2"),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2]), "True became False"),
        (np.float32(1), np.float32(2), "1.0 became 2.0"),
    ],
)
def test_a_planted_change_is_found(before, after, message):
    assert message in only(planted([before], lambda _: [after])).message


def test_any_nan_equals_any_other():
    assert planted(np.array([np.nan]), lambda array: -array).ok


def test_real_losses():
    assert kinds(check(np.arange(3, dtype=">f4"), "pickle4,pickle5")) == {"pickle4": "mismatch"}
    array = np.arange(3).view(Measured)
    array.unit = "m"
    assert only(check(array)).path == "obj.unit"


def test_memory_and_layout_are_notes_and_shared_memory_is_entanglement():
    base = np.arange(6.0)
    assert topics(check([base, base[::2]])) == {"storage", "layout"}
    assert only(planted(base, lambda _: base[:])).kind == "entangled"


def test_sliding_windows_are_compared_by_what_is_stored():
    def windows(last):
        return np.lib.stride_tricks.sliding_window_view(np.append(np.zeros(10**5), last), 50_000)

    class Rebuilds:
        dumps = loads = staticmethod(id)

    assert planted(windows(1), lambda _: windows(1), through=Rebuilds).ok
    assert faults(planted(windows(1), lambda _: windows(2), through=Rebuilds)) == [
        ("mismatch", "obj")
    ]


def test_use_has_tolerance_and_the_same_random_numbers():
    assert check(Box(), use=lambda _: np.random.rand(2)).ok
    options = {"ignore": "x", "use": lambda o: o.x}
    obj, nudge = Box(x=np.ones(2)), lambda c: setattr(c, "x", c.x + 1e-6)
    assert faults(planted(obj, nudge, **options)) == [("use", "use(obj)")]
    assert planted(obj, nudge, atol=1e-5, **options).ok


@pytest.mark.parametrize(
    "view",
    [np.transpose, np.flipud, lambda array: array[::2, 1::3], lambda array: array[:1].T],
    ids=["transposed", "reversed", "sliced", "one column"],
)
@pytest.mark.parametrize("side", [6, 600])
def test_a_view_is_compared_by_its_own_elements_at_any_size(view, side):
    def changed(copy):
        copy[-1, 0] = -1

    array = view(np.arange(side * side).reshape(side, side))
    assert planted(array, np.ascontiguousarray).ok
    assert f"first at index [{len(array) - 1}, 0]" in only(planted(array, changed)).message
