import json
import pickle
import threading

import pytest
from support import EIGHT, Box, check, kinds, only
from support.hostile import OnDump, OnLoad, exit_at_once, exit_politely

from pytest_roundtrip import RoundtripError, assert_roundtrip, assert_unsupported


def refuse(error=None):
    raise error or TypeError("a Handle can't be saved")


class Refuses(Box):
    def __reduce__(self):
        refuse(getattr(self, "error", None))


class Slips:
    def __reduce__(self):
        return refuse(1, 2)


class WrongSignature:
    def __reduce_ex__(self):
        raise TypeError("refused")


class MisusesALibrary:
    def __getstate__(self):
        return json.dumps(self)


class LeavesItToTheBase(threading.local):
    def __reduce_ex__(self, protocol):
        return super().__reduce_ex__(2)


class DamagesThenRefuses(Box):
    def __reduce__(self):
        self.handle = None
        refuse()


@pytest.mark.parametrize("obj", [Refuses(), (n for n in "a"), LeavesItToTheBase()])
def test_a_meant_refusal_is_clean(obj):
    names = [name for name in EIGHT if name != "dill" or type(obj) is Refuses]
    assert assert_unsupported(obj, serializers=names) is None


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (Box(), "was accepted; expected the dump to raise TypeError"),
        (OnLoad(act=refuse), "refused only on load"),
        (Refuses(error=RuntimeError("no")), "raises=RuntimeError would accept it"),
        (Refuses(error=pickle.PickleError("no")), "raises=pickle.PickleError would accept it"),
        (Refuses(error=TypeError()), "has no message"),
        (Box(cursor=(n for n in "a")), "(generator): only this part is refused"),
        (Box(part=Refuses()), "only this part is refused"),
        (Slips(), "raised by accident"),
        (WrongSignature(), "raised by accident"),
        (MisusesALibrary(), "raised by accident"),
        (DamagesThenRefuses(handle=1), "the dump changed the original"),
    ],
)
@pytest.mark.parametrize("name", ["pickle0", "pickle5", "cloudpickle"])
def test_anything_else_is_a_refusal_finding(obj, message, name):
    finding = only(check(obj, name, raises=TypeError))
    assert finding.kind == "refusal"
    assert message in finding.message


def test_match_accepts_a_parts_refusal_and_rejects_another_message():
    obj = Box(lock=threading.Lock())
    assert check(obj, raises=(TypeError, KeyError), match="_thread.lock").ok
    assert "doesn't match 'socket'" in only(check(obj, raises=TypeError, match="socket")).message


def test_serializers_that_are_not_named_must_round_trip():
    obj, names = threading.Lock(), ["pickle2", "pickle5", "dill", "cloudpickle"]
    assert kinds(check(obj, names, raises={"pickle": TypeError})) == {"cloudpickle": "dump"}
    refusing = dict.fromkeys(["pickle", "cloudpickle", "torch_save"], TypeError)
    assert type(assert_roundtrip(obj, serializers=names, raises=refusing)) is type(obj)
    with pytest.raises(RoundtripError, match="is not refused cleanly"):
        assert_unsupported(obj, serializers=names)


@pytest.mark.parametrize("obj", [OnDump(act=exit_at_once), OnLoad(act=exit_politely)])
def test_a_crash_stays_a_crash(obj):
    assert only(check(obj, raises=BaseException)).kind == "crash"
