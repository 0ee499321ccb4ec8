"""Which objects are checked, whose findings count, and when the scan itself fails the run."""

from itertools import permutations

import pytest

from pytest_roundtrip._plugin import scanning
from pytest_roundtrip._scan import judging, scanner


def places(found):
    return [(entry["type"], entry["attribute"]) for entry in found["findings"]]


@pytest.mark.parametrize(
    "bodies",
    [
        *permutations(["d = shop.Discount()", "d = shop.Discount(0.5)"]),
        [
            f"b = shop.Basket([{n}, shop.Discount({rate})])"
            for n, rate in enumerate([0.0, 0.0, 0.5])
        ],
    ],
)
def test_a_default_value_hides_no_other(scan, bodies):
    assert places(scan(*bodies)) == [("shop.Discount", "rate")]


def test_two_values_are_enough(scan):
    assert scan(*(f"label = shop.Label({n}, {n})" for n in range(5)))["objects"] == 2


@pytest.mark.parametrize("double", ["lambda: 1", "mock.MagicMock()", "type('Own', (), {})()"])
def test_a_tests_own_part_hides_nothing_and_is_no_fault(scan, double):
    found = scan(f"order, basket = shop.Order({double}), shop.Basket({double})")
    assert (places(found), found["skipped"]) == ([("shop.Order", "paid")], {})


def test_a_dump_that_stops_at_a_tests_part_is_counted(scan):
    found = scan("order = shop.Order(lambda: 1)", flags=["--roundtrip-serializers=pickle5_oob"])
    assert ["stops at a test's own code" in why for why in found["skipped"]] == [True]


def test_in_another_packages_object_only_the_librarys_part_counts(scan):
    found = scan(
        "holder = shop.decorated()", "event = threading.Event(); event.a = shop.Label(1, 2)"
    )
    assert places(found) == [("shop.rounder", "round")]


@pytest.mark.parametrize(
    ("body", "place"),
    [
        ("printer = shop.Printer()", ("shop.Printer", "lock")),
        ("spent = shop.Spent()", ("shop.Spent", "rows")),
        ("audit = shop.Audit(); audit.open = 1", ("shop.Audit", "")),
        ("hours = shop.Hours(1, 9, 'ab')", ("shop.Hours", "_opens")),
        ("chosen = shop.Filter()", ("shop.Label", "")),  # its class can keep it single
    ],
)
def test_what_nothing_excuses(scan, body, place):
    assert places(scan(body)) == [place]


@pytest.mark.parametrize(
    ("body", "place", "hook"),
    [
        ("coupon = shop.Coupon(0.5)", "shop.Coupon", "shop.reduce_coupon"),
        ("order = shop.Order(shop.Proxy(1))", "shop.Proxy", "__getattr__"),
        ("basket = shop.Sorter().basket()", "shop.Sorter", None),
        ("catalog = shop.Catalog()", "shop.Catalog", None),  # and not its entries' metaclass
        ("a, b = shop.Basket(shop.rounder()), shop.Label(shop.rounder(), 1)", "shop.rounder", None),
    ],
)
def test_the_place_to_fix_is_what_ran(scan, body, place, hook):
    assert [(each["type"], each["hook"]) for each in scan(body)["findings"]] == [(place, hook)]


def test_an_object_that_takes_too_long_fails_the_run_and_shows_progress(scan, monkeypatch, capfd):
    monkeypatch.setattr(scanner, "_EXTRA_SECONDS", 0)
    monkeypatch.setattr(scanning, "PROGRESS_SECONDS", 0.2)
    flags = "--roundtrip-timeout=1", "--roundtrip-protocols=0-5"
    found = scan("slow, till = shop.Slow(), shop.Till(True)", flags=flags, fails=True)
    assert [*found["errors"]] == [
        "an object of shop.Slow took over 1 second; raise --roundtrip-timeout"
    ]
    assert found["lines"][-1] == "FAILED: the roundtrip scan found 1 root cause and had 1 error"
    assert (
        "still checking the objects of test_shop.py::test_0"
        in "".join(found["lines"]) + capfd.readouterr().out
    )


def test_a_hang_is_a_finding(scan):
    (entry,) = scan("stuck = shop.Stuck()", flags=["--roundtrip-timeout=0.5"])["findings"]
    assert (entry["type"], entry["kind"]) == ("shop.Stuck", "timeout")


def test_an_error_of_the_scans_own_fails_the_run(scan, monkeypatch):
    monkeypatch.setattr(judging.ScanJudge, "all", lambda *_: 1 / 0)
    (error,) = scan("label = shop.Label(1, 2)", fails=True)["errors"]
    assert error.startswith("the check of shop.Label raised ZeroDivisionError")


@pytest.mark.parametrize("order", [1, -1])
def test_a_part_far_inside_is_seen_in_any_order(scan, order):
    nested = "basket = shop.Basket([[[[[{}]]]]])".format
    found = scan(*[nested(1), nested(2), nested(3), nested("shop.Discount(0.5)")][::order])
    assert places(found) == [("shop.Discount", "rate")]


@pytest.mark.parametrize("order", [1, -1])
def test_an_object_that_gives_no_copy_hides_no_other(scan, order):
    holding = "basket = shop.Basket([{}, shop.Discount({}), [[{}]]])".format
    locked = [holding(n, n / 2, "threading.Lock()") for n in range(3)]
    found = scan(*[*locked, holding(3, 0.5, "set()")][::order])
    assert sorted(cls for cls, _ in places(found)) == ["shop.Basket", "shop.Discount"]


def test_an_object_like_one_that_gave_no_copy_is_counted(scan):
    found = scan(*(f"basket = shop.Basket([{n}, threading.Lock()])" for n in range(3)))
    assert [("gave no copy" in why, n) for why, n in found["skipped"].items()] == [(True, 2)]


def test_a_search_for_second_values_that_ends_early_is_counted(scan):
    found = scan("basket = shop.Basket([[n] for n in range(3000)])", "label = shop.Label(1, 2)")
    assert [("second values" in why, n) for why, n in found["limits"].items()] == [(True, 1)]


def test_a_tests_own_generator_is_no_fault(scan):
    assert places(scan("basket = shop.Basket(n for n in 'a'); list(basket.table)")) == []


def test_a_wrapper_with_the_name_of_a_tests_local_function_is_no_fault(scan):
    assert places(scan("counted = shop.Counted(shop.Counted(lambda: 1))")) == []
    assert places(scan("counted = shop.Counted(shop.rounder)")) == [("shop.Counted", "")]


def test_each_object_that_holds_a_file_is_kept_from_harming_it(scan, pytester):
    body = "file = open('log', 'w+'); file.write('x'); a, b = shop.Basket(file), shop.Wiper(file)"
    found = scan(f"{body}; pytest.files = getattr(pytest, 'files', []) + [file]")
    pytest.files.pop().close()
    assert (pytester.path / "log").read_text() == "x"
    assert [each["kinds"] for each in found["findings"]] == [["mutation"]]


def test_a_module_that_the_test_made_is_its_own_code(scan):
    made = "made = type(shop)('made'); exec('class Own: pass', vars(made))"
    found = scan(f"{made}; order = shop.Order(made.Own())")
    assert places(found) == [("shop.Order", "paid")]


def test_objects_that_differ_only_in_which_function_they_hold_are_both_checked(scan):
    makers = "rounder", "doubler", "doubler"
    found = scan(*(f"basket = shop.Basket([[shop.{each}()]])" for each in makers))
    assert list(found["skipped"].values()) == [1]


def test_a_closed_stream_in_memory_is_excused_as_any_file_is(scan):
    found = scan("import io; basket = shop.Basket(io.BytesIO()); basket.table.close()")
    assert places(found) == []
    assert any(line.startswith("Not dumped, and excused") for line in found["lines"])


def test_the_classes_that_one_module_makes_at_run_time_are_one_cause(scan):
    made = [f"item = shop.product({name!r})()" for name in ("Tea", "Jam")]
    assert len(scan(*made, "basket = shop.Basket(shop.product('Oil'))")["findings"]) == 1
