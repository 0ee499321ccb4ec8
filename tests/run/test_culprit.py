import json
import pickle
import threading
import traceback

import pytest
from support import EIGHT, Box, Drops, check, only, serializer
from support.hostile import OnDump, OnLoad

from pytest_roundtrip import RoundtripError, assert_roundtrip

GLOBAL_GENERATOR = (n for n in "a")
ALL = [*EIGHT, "deepcopy", "pickle5_oob"]


def generator():
    return (n for n in "a")


def fail():
    raise ValueError("no")


class MakesALambda(Box):
    def __getstate__(self):
        return {"first": self.first, "made": generator()}


class HttpError(Exception):
    def __init__(self, status, url):
        super().__init__(f"{status} from {url}")


class HashedByName(Box):
    def __hash__(self):
        return hash(self.name)


class Rebuilt:
    def __reduce__(self):
        return fail, ()


@pytest.mark.parametrize("name", ALL)
def test_the_path_leads_to_the_part_that_the_serializer_really_visits(name):
    obj = Drops(lost=generator(), pools={"io": [None, Box(), Box(cursor=generator())]})
    obj.pools["io"][1].parent = obj
    finding = only(check(obj, name))
    assert (finding.kind, finding.path) == ("dump", "obj.pools['io'][2].cursor")
    assert finding.message.startswith("(generator): ")


@pytest.mark.parametrize("name", ALL)
def test_a_part_that_a_hook_makes_is_charged_to_the_hooks_owner(name):
    finding = only(check([MakesALambda(first=Drops(a=1))], name))
    assert (finding.path, finding.message[:11]) == ("obj[0]", "(generator)")


def test_a_local_class_is_charged_to_its_instance():
    class Local:
        pass

    assert only(check({"a": Local()})).path == "obj['a']"
    Local.__hidden__ = generator()
    assert only(check({"a": Local()}, "dill")).path == "obj['a'].__class__"


def test_a_global_is_charged_to_the_function_that_reads_it():
    assert only(check(Box(read=lambda: GLOBAL_GENERATOR), "cloudpickle")).path == "obj.read"


def test_keys_and_members_have_paths_too():
    assert only(check({threading.Lock(): 1})).path == "obj[<key #0>]"
    assert only(check([{threading.Lock()}])).path == "obj[0][<lock>]"


def test_a_users_serializer_gets_a_path():
    assert only(check({"a": [[1], {2}]}, serializer(json.dumps, json.loads))).path == "obj['a'][1]"
    built_on_pickle = serializer(pickle.dumps, pickle.loads)
    assert only(check(Drops(lost=generator(), b=[generator()]), built_on_pickle)).path == "obj.b[0]"


@pytest.mark.parametrize("name", [*EIGHT, "pickle5_oob"])
@pytest.mark.parametrize(
    ("part", "named"),
    [(HttpError(404, "/"), "HttpError"), (OnLoad(act=fail), "OnLoad"), (Rebuilt(), "fail")],
)
def test_a_load_finding_names_what_was_rebuilding(name, part, named):
    finding = only(check(Box(parts=[OnLoad(act=dict), part]), name))
    assert (finding.kind, finding.path) == ("load", "obj.parts[1]")
    assert named in finding.message.partition(" raised ")[0]


def test_a_load_that_hashes_an_unfinished_object_names_its_class():
    obj = HashedByName(name="a")
    obj.seen = {obj: 1}
    assert "HashedByName.__hash__" in only(check(obj)).message


def test_a_users_load_is_named_from_its_traceback():
    finding = only(check([OnLoad(act=fail)], serializer(pickle.dumps, pickle.loads)))
    assert (finding.path, "OnLoad.__setstate__" in finding.message) == ("obj[0]", True)


def test_the_cause_shows_the_hook_and_none_of_the_serializers_frames():
    with pytest.raises(RoundtripError) as caught:
        assert_roundtrip([[[OnDump(act=fail)]]], serializers="dill")
    frames = traceback.extract_tb(caught.value.__cause__.__traceback__)
    assert [frame.name for frame in frames] == ["__getstate__", "fail"]
