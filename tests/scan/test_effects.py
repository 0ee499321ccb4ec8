"""An entry fails only if a user of the library would notice, and names one place to fix."""

import json
from unittest import mock

import pytest

from pytest_roundtrip._scan import judging


def test_one_hook_is_one_entry_with_its_effect(scan):
    (entry,) = scan("table = shop.Table([1], 2)", "basket = shop.Basket(shop.Table([], 3))")[
        "findings"
    ]
    assert (entry["type"], entry["hook"]) == ("shop.Table", "__reduce__")
    assert entry["location"] == "shop.py:25"
    assert sorted(entry["attributes"]) == ["_groups", "_masked"]
    assert entry["effect"] == "group_count: 2 became 1"
    assert entry["classes"] == ["shop.Basket", "shop.Table"]


def test_a_change_to_the_original_shows_between_two_readings(scan):
    (entry,) = scan("queue = shop.Queue()")["findings"]
    assert entry["effect"] == "after a dump, the original's waiting: length 1 became 0"


def test_what_nobody_would_notice_is_only_listed(scan, pytester):
    found = scan(
        "memo, ticket, receipt = shop.Memo([1]), shop.Ticket([1]), shop.Receipt([1])",
        "stream, key = shop.Stream(), shop.Key()",
    )
    assert found["findings"] == []
    assert {entry["type"]: entry["why"] for entry in found["listed"] + found["refusals"]} == {
        "shop.Memo": "no effect",
        "shop.Ticket": "no effect",
        "shop.Receipt": "no effect",
        "shop.Stream": "live resource",
        "shop.Key": "refusal",
    }
    assert not list(pytester.path.glob("*.txt"))


def test_strict_all_fails_a_difference_with_no_effect(scan):
    found = scan("memo = shop.Memo([1])", flags=["--roundtrip-strict=all"])
    assert [entry["type"] for entry in found["findings"]] == ["shop.Memo"]


def test_a_late_shape_and_a_caught_exception_are_seen(scan):
    found = scan(
        *["till = shop.Till(False)"] * 5,
        "till = shop.Till(True)",
        "with pytest.raises(Exception) as caught: raise shop.SoldOutError('tea', 2)",
    )
    assert {entry["type"]: entry["example"]["variable"] for entry in found["findings"]} == {
        "shop.Till": "till",
        "shop.SoldOutError": "caught.value",
    }


def test_a_baseline_holds_in_any_order(scan):
    bodies = ["t = shop.Table([1])", "t = shop.Table([1], 2)", "b = shop.Basket(shop.Table([], 2))"]
    baseline = "--roundtrip-baseline=accepted.json"
    scan(*bodies, flags=[baseline, "--roundtrip-update-baseline"])
    for found in (scan(*bodies[::-1], flags=[baseline]), scan(*bodies, flags=[baseline, "-n2"])):
        assert (found["findings"], len(found["accepted"])) == ([], 1)


def test_it_says_when_it_cannot_watch(scan, pytester):
    pytester.makeconftest("""
        import concurrent.futures

        def pytest_pyfunc_call(pyfuncitem):
            with concurrent.futures.ThreadPoolExecutor() as pool:
                pool.submit(pyfuncitem.obj).result()
            return True
    """)
    found = scan("till = shop.Till(True)", fails=True)
    ((why, count),) = found["limits"].items()
    assert ("another thread" in why, count) == (True, 1)
    assert found["lines"][-1] == "FAILED: the roundtrip scan could watch no test"


def test_a_place_to_fix_is_accepted_whichever_of_its_parts_differs(scan):
    baseline = "--roundtrip-baseline=accepted.json"
    scan("shelf = shop.Shelf(shop.Label(2, 0))", flags=[baseline, "--roundtrip-update-baseline"])
    assert scan("shelf = shop.Shelf(shop.Label(0, 2))", flags=[baseline])["findings"] == []


def test_what_a_container_stores_and_never_gives_out_is_no_effect(scan):
    found = scan("prices = shop.Prices(tea=1); prices['tea'] = 2")
    assert (found["findings"], [entry["why"] for entry in found["listed"]]) == ([], ["no effect"])


@pytest.mark.parametrize(
    ("held", "is_limited"),
    [
        ("[[[[shop.Till(True)]]]]", True),
        ("[0] * 60 + [shop.Till(True)]", True),
        ("[[[shop.Till(True), [0]]]]", False),
        ("[0] * 200", False),
    ],
)
def test_the_report_says_when_a_container_was_searched_only_in_part(scan, held, is_limited):
    limits = scan(f"held = {held}")["limits"]
    assert ["3 deep and 50 items wide" in why for why in limits] == [True] * is_limited


def test_a_collection_is_read_by_its_items_and_not_by_its_storage(scan):
    found = scan(
        "a = shop.Stock({'tea': 1, 'jam': 2}, room=5)", "b = shop.RoundedStock({'tea': 1})"
    )
    assert [entry["type"] for entry in found["listed"]] == ["shop.Stock"]
    assert [(entry["type"], entry["effect"]) for entry in found["findings"]] == [
        ("shop.RoundedStock", "items['tea']: 1 became 0")
    ]


def test_an_effect_on_another_class_names_the_part_that_was_read(scan):
    (entry,) = scan("shelf = shop.Shelf(shop.Label(2, 0))")["findings"]
    assert entry["effect"] == "width: 2 became 0 (read on obj.label)"


def test_a_wrapper_around_an_open_file_is_a_live_resource(scan):
    found = scan("with open(__file__, 'rb') as file: ledger = shop.Ledger(file)")
    assert (found["findings"], [each["why"] for each in found["listed"]]) == ([], ["live resource"])


def test_bases_are_separate_entries_only_if_other_classes_share_them(scan):
    def places(*bodies):
        return {entry["type"]: sorted(entry["attributes"]) for entry in scan(*bodies)["findings"]}

    assert places("a = shop.Counter()") == {"shop.Counter": ["callback", "lock"]}
    assert places("a = shop.Counter()", "b = shop.SmallCounter()") == {
        "shop.Calling": ["callback"],
        "shop.Locking": ["lock"],
    }


def test_a_class_of_the_test_inside_a_native_part_is_not_the_librarys_fault(scan):
    native = "__import__('operator').methodcaller('add', type('Own', (), {})())"
    found = scan(f"basket = shop.Basket({native})")
    assert (found["findings"], found["classes"]) == ([], ["shop.Basket"])


def test_an_effect_that_has_been_shown_is_not_read_again(scan, monkeypatch):
    monkeypatch.setattr(judging, "analyse", analyse := mock.Mock(wraps=judging.analyse))
    found = scan("d = shop.Discount(0.5)", "d = shop.Discount(0.25)")
    assert (found["objects"], len(found["findings"]), analyse.call_count) == (2, 1, 1)


def test_an_update_accepts_a_written_check_and_the_scan_of_one_object(scan, pytester):
    flags = ["--roundtrip-baseline=accepted.json", "--roundtrip-update-baseline"]
    written = "__import__('pytest_roundtrip').assert_roundtrip(shelf, serializers='pickle5')"
    scan(f"shelf = shop.Shelf(shop.Label(2, 0)); {written}", flags=flags)
    accepted = json.loads((pytester.path / "accepted.json").read_text())["accepted"]
    assert sorted(entry["type"] for entry in accepted) == ["shop.Label", "shop.Shelf"]


@pytest.mark.parametrize(
    ("count", "words"),
    [(1, "a0"), (3, "a0, a1 and a2"), (10, "a0, * a7 and 2 more (-v lists all)")],
)
def test_the_heading_lists_the_attributes_that_are_lost(scan, count, words):
    body = f"table = shop.Table([]); vars(table).update((f'a{{n}}', n) for n in range({count}))"
    pytest.LineMatcher(scan(body)["lines"]).fnmatch_lines([f"1. shop.Table.* loses {words}"])
