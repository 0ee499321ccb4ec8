import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import EIGHT, Box, Drops, check, where
from support.properties import seeded

from pytest_roundtrip import Known, register_serializer
from pytest_roundtrip._errors import NothingToRunError, OptionError
from pytest_roundtrip._options.merge import Layers
from pytest_roundtrip._options.table import PARSERS, parse_layer


def layers(*test, flags=None, ini=None):
    return Layers(tuple(map(parse_layer, test)), parse_layer(flags or {}), parse_layer(ini or {}))


@pytest.mark.parametrize(
    ("name", "given", "parsed"),
    [
        ("protocols", "0,5", (0, 5)),
        ("protocols", " 0 - 2, 5,", (0, 1, 2, 5)),
        ("protocols", range(4, 6), (4, 5)),
        ("protocols", 2, (2,)),
        ("serializers", {"Dill", "PICKLE"}, ("dill", "pickle")),
        ("devices", "CPU\ncuda:1", ("cpu", "cuda:1")),
        ("strict", "Grad, cache", ("grad", "cache")),
        ("strict", "no", ()),
        ("strict", [], ()),
        ("new_process", "True", True),
        ("crash_guard", "NEVER", "never"),
        ("max_objects", "5,000,000", 5_000_000),
        ("max_objects", 1e3, 1000),
        ("ignore", 'a, obj["x, y"].b\nobj.*.c', ("a", "obj['x, y'].b", "obj.*.c")),
    ],
)
def test_values_are_read_as_people_write_them(name, given, parsed):
    assert parse_layer({name: given}) == {name: parsed}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": 5}, "unknown option 'protocol'; choose from serializers, protocols"),
        ({"protocols": 9}, "unknown protocol '9'; choose from 0, 1, 2, 3, 4, 5"),
        ({"protocols": "5-0"}, "unknown protocol '5-0'"),
        ({"protocols": ""}, "the list is empty"),
        ({"protocols": True}, "expected a list"),
        ({"serializers": "dil"}, "unknown serializer 'dil'; choose from default, pickle, pickle0"),
        ({"strict": "grads"}, "unknown topic 'grads'"),
        ({"probe": "maybe"}, "expected true or false"),
        ({"crash_guard": "on"}, "choose from auto, always, never"),
        ({"timeout": 0}, "a positive number of seconds"),
        ({"max_objects": 1.5}, "a positive whole number"),
        ({"rtol": "tight"}, "zero or more"),
        ({"use": 3}, "expected a function"),
        ({"raises": "TypeError"}, "expected an exception class"),
        ({"match": "x"}, "needs raises="),
        ({"raises": TypeError, "match": "("}, "not a regular expression"),
        ({"raises": TypeError, "match": 3}, "expected a regular expression"),
        ({"xfail": "dill"}, "expected {serializer: reason}"),
        ({"xfail": {"dill": 3}}, "expected a reason"),
        ({"xfail": {"dill": ("dumps", "why")}}, "unknown kind 'dumps'"),
        ({"xfail": {"dil": "why"}}, "unknown serializer 'dil'"),
        ({"ignore": "jobs[1].limit"}, "neither an attribute name nor a path"),
        ({"ignore": [3]}, "expected an attribute name"),
        ({"devices": "cpu"}, "can't be given in a call"),
    ],
)
def test_a_bad_option_is_one_line_that_names_the_cause(options, message):
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        check([], **options)
    assert "\n" not in str(caught.value)


def test_the_closest_place_wins_and_ignore_adds_up():
    options = layers(
        {"timeout": 1, "ignore": "a", "use": None},
        {"timeout": 2, "max_objects": 2, "ignore": "b", "use": len},
        flags={"max_objects": 3, "crash_guard": "never"},
        ini={"crash_guard": "always", "strict": "grad", "ignore": "c"},
    ).options()
    assert (options.timeout, options.max_objects, options.crash_guard) == (1, 2, "never")
    assert (options.strict, options.ignore, options.use) == (("grad",), ("a", "b", "c"), None)


def test_serializers_expand_and_a_flag_narrows_what_a_test_names():
    assert list(layers().serializers()) == EIGHT
    narrowed = layers({"protocols": "2,5"}, flags={"protocols": "0,5"})
    assert narrowed.serializers() == ("pickle5", "dill", "cloudpickle")
    assert layers(
        {"serializers": "pickle"}, flags={"serializers": "pickle2,dill"}
    ).serializers() == ("pickle2",)
    assert layers({"protocols": 2}, ini={"protocols": 5}).serializers()[0] == "pickle2"
    assert layers({"devices": "cpu,cuda"}, flags={"devices": "cuda:1"}).devices() == ("cuda:1",)


@pytest.mark.parametrize(
    ("name", "test", "flag"),
    [("protocols", "2", "5"), ("serializers", "dill", "pickle"), ("devices", "cpu", "cuda")],
)
def test_nothing_in_common_says_so(name, test, flag):
    merged = layers({name: test}, flags={name: flag})
    with pytest.raises(
        NothingToRunError, match=f"--roundtrip-{name}={flag} have nothing in common"
    ):
        merged.devices() if name == "devices" else merged.serializers()


def test_names_can_be_pasted_from_a_report():
    options = layers(
        {"serializers": "pickle0-2, dill", "xfail": {"pickle1-5, dill": "a"}}
    ).options()
    assert options.serializers == ("pickle0", "pickle1", "pickle2", "dill")
    assert list(options.xfail) == ["pickle1", "pickle2", "dill"]


def test_a_group_key_covers_its_protocols_and_a_single_one_overrides_it():
    given = {
        "serializers": "pickle0,pickle1",
        "xfail": {"pickle0": "b", "pickle": "a", "dill": "c"},
    }
    assert layers(given).options().xfail == {"pickle0": (Known("b"),), "pickle1": (Known("a"),)}


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("lost", []),
        ("obj.jobs", ["obj.named['a.b'].lost"]),
        ("obj.jobs[0].lost", ["obj.jobs[1].lost", "obj.named['a.b'].lost"]),
        ("obj.jobs[*].lost", ["obj.named['a.b'].lost"]),
        ('obj.named["a.b"]', ["obj.jobs[0].lost", "obj.jobs[1].lost"]),
        ("*.lost", []),
        ("obj.job, los", ["obj.jobs[0].lost", "obj.jobs[1].lost", "obj.named['a.b'].lost"]),
    ],
)
def test_ignore_covers_exactly_what_it_names(pattern, left):
    obj = Box(jobs=[Drops(lost=1), Drops(lost=2)], named={"a.b": Drops(lost=3)})
    assert where(check(obj, ignore=pattern).findings) == [("mismatch", path) for path in left]


@pytest.mark.parametrize(
    ("name", "dumps", "message"),
    [
        ("Dill", len, "already taken"),
        ("pickle", len, "already taken"),
        ("a,b", len, "one word"),
        ("new", 3, "functions"),
    ],
)
def test_a_serializer_needs_a_free_name_and_functions(name, dumps, message):
    with pytest.raises((ValueError, TypeError), match=message):
        register_serializer(name, dumps, len)


_PIECES = st.sampled_from(
    [*"0159-,.*[]'\"\\ \n()_:", "obj", "pickle", "grad", "cuda", "²", "1e999"]
)
_TEXT = st.lists(_PIECES, max_size=10).map("".join) | st.text(max_size=6)
_VALUES = st.recursive(
    _TEXT | st.none() | st.booleans() | st.integers() | st.floats() | st.binary(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=2),
    max_leaves=4,
)


@seeded(500)
@given(st.sampled_from(list(PARSERS)), _VALUES)
def test_any_value_parses_or_gives_a_one_line_error(name, value):
    problem = ""
    try:
        assert layers({name: value}).options().serializers
    except OptionError as error:
        problem = str(error)
    assert "\n" not in problem


@seeded(300)
@given(_TEXT.map("obj{}".format) | _TEXT)
@example("obj.x[*].l*")
@example("obj.x[1]")
def test_any_ignore_pattern_can_be_matched_or_is_refused(pattern):
    try:
        entries = PARSERS["ignore"](pattern)
    except OptionError as error:
        assert "neither an attribute name nor a path" in str(error)  # noqa: PT017
        return
    places = ["x", "lost"], ["obj", "obj.x", "obj.x[0]", "obj.x[0].lost"]
    covers = any(
        re.fullmatch(re.escape(entry).replace(r"\*", ".*"), place)
        for entry in entries
        for place in places[not entry.isidentifier()]
    )
    found = where(check(Box(x=[Drops(lost=1)]), ignore=pattern, crash_guard="never").findings)
    assert found == ([] if covers else [("mismatch", "obj.x[0].lost")])
