"""What models carry with them. Most of it needs no adapter."""

import copy
import dataclasses
import functools

import attrs
import numpy as np
import pydantic
import pytest
import scipy.sparse
import scipy.spatial
import scipy.stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from support import EIGHT, check, only, planted, topics

POINTS, CLASSES = np.random.default_rng(0).random((40, 3)), np.arange(40) % 2


@attrs.define
class Job:
    limit: int


class Settings(pydantic.BaseModel):
    limit: int = 1
    _token: str = "a"


def healthy():
    yield from (scipy.sparse.eye(3, format=name) for name in ("csr", "coo", "lil", "dok", "dia"))
    yield from (scipy.spatial.KDTree(POINTS), scipy.stats.norm(1, 2), Job(1), Settings(limit=2))


@pytest.mark.parametrize("obj", list(healthy()), ids=lambda obj: type(obj).__name__)
def test_healthy_objects_pass(obj):
    report = check(obj, [*EIGHT[2:], "deepcopy"])
    assert report.ok, str(report)


@pytest.mark.parametrize("model", [RandomForestClassifier(2), LogisticRegression()])
def test_fitted_estimators_pass(model):
    report = check(model.fit(POINTS, CLASSES), EIGHT[2:], use=lambda m: m.predict_proba(POINTS))
    assert report.ok, str(report)


@pytest.mark.parametrize(
    ("obj", "change", "path"),
    [
        (scipy.sparse.eye(2, format="csr"), lambda m: m.data.fill(2), "obj.data"),
        (scipy.sparse.eye(2, format="dok"), lambda m: m.__setitem__((0, 0), 2), "obj._dict["),
        (scipy.spatial.KDTree(POINTS), lambda _: scipy.spatial.KDTree(POINTS, 11), "obj.leafsize"),
        (Job(1), lambda job: setattr(job, "limit", 2), "obj.limit"),
        (Settings(), lambda settings: setattr(settings, "_token", "b"), "_token"),
        (
            RandomForestClassifier(1).fit(POINTS, CLASSES),
            lambda m: m[0].tree_.value.fill(0),
            "tree_",
        ),
    ],
)
def test_a_planted_change_is_found(obj, change, path):
    assert path in planted(obj, change).findings[0].path


@attrs.define
class Cached:
    @functools.cached_property
    def total(self):
        return [1]


def test_attrs_keeps_a_cached_property_in_a_slot():
    assert topics(check(Cached(), use=lambda cached: cached.total)) == {"cache"}


@attrs.define(unsafe_hash=True)
class Validated:
    count: int = attrs.field(default=0, validator=attrs.validators.ge(0))


@dataclasses.dataclass(slots=True, unsafe_hash=True)
class Slotted:
    count: int = 0


@attrs.frozen
class Frozen:
    count: int = 0


@pytest.mark.parametrize(
    ("cls", "is_mutable"), [(Validated, True), (Slotted, True), (Frozen, False)]
)
def test_a_hash_does_not_make_an_object_immutable(cls, is_mutable):
    report = planted([cls()] * 2, lambda pair: [pair[0], copy.copy(pair[0])])
    assert "sharing" in only(report).message if is_mutable else report.ok
