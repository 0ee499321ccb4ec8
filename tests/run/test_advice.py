"""A report names each part once, and what it suggests works."""

import threading

from support import Box, Drops, check, only


def test_every_part_that_cannot_be_dumped_is_named_and_one_cause_is_one_line():
    obj = Box(pools=[Drops(lock=threading.Lock()) for _ in range(30)], rows=[(n for n in "a")])
    for name in ("pickle0", "pickle5", "cloudpickle", "deepcopy"):
        report = check(obj, name)
        assert [f.path for f in report.findings] == [
            *(f"obj.pools[{n}].lock" for n in range(3)),
            "obj.rows[0]",
        ]
        assert len(str(report).splitlines()) == 3


def test_the_suggested_ignore_passes_and_covers_no_more():
    few, many = ([Drops(_lost=1) for _ in range(count)] for count in (1, 9))
    for layers, path in ((few, "obj._own[0]._lost"), (many, "obj._own[*]._lost")):
        assert f'ignore=["{path}"]' in str(check(Box(_own=layers)))
        assert (
            only(check(Box(_own=layers, other=Drops(_lost=1)), ignore=path)).path
            == "obj.other._lost"
        )


def test_an_ignore_that_matches_nothing_is_pointed_out():
    text = str(check(Box(a=[Box(b=1)]), ignore=["b", "obj.a[*].b", "typo", "obj.a.b"]))
    assert text.splitlines()[1:] == [
        "ignore='obj.a.b' matched nothing",
        "ignore='typo' matched nothing",
    ]


def test_results_that_differ_by_rounding_get_a_tolerance_that_passes():
    def result(offset):
        return {"ignore": "lost", "use": lambda obj: 1 + offset * len(vars(obj))}

    assert "rtol=1e-06, atol=0 would pass" in str(check(Drops(lost=1), **result(3e-7)))
    assert check(Drops(lost=1), **result(3e-7), rtol=1e-6).ok
    assert "rtol" not in str(check(Drops(lost=1), **result(0.1)))
