import pytest


class Drops:
    def __init__(self):
        self.kept, self.lost = 1, 2

    def __getstate__(self):
        return {"kept": 1}


@pytest.mark.roundtrip(serializers="pickle5,dill", xfail={"pickle": "a lambda"})
def test_one_item_xfails(roundtrip):
    roundtrip([])
    roundtrip(lambda: 1)


def test_goes_on_if_one_passed(roundtrip):
    assert roundtrip(lambda: 1, xfail={"pickle": ("dump", "a lambda")})() == 1


def test_met_by_a_later_call(roundtrip):
    for obj in ([], lambda: 1):
        roundtrip(obj, xfail={"pickle": "a lambda"})


def test_xpass(roundtrip):
    roundtrip([], xfail={"dill": "fixed long ago", "deepcopy": "outside the run"})
