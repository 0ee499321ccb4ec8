"""What models carry with them. Most of it needs no adapter."""

import attrs
import numpy as np
import pydantic
import pytest
import scipy.sparse
import scipy.spatial
import scipy.stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from support import EIGHT, check, planted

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
