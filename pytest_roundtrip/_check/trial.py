"""Dump, load and compare under one serializer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Final

from .._attempt import attempt
from .._compare.differ import compare
from .._compare.differences import Differences, Rules
from .._compare.entanglement import shared_state
from .._compare.places import Place
from .._culprit.loads import Rebuilding
from .._culprit.search import Culprit, Search
from .._guard.predict import PredictedCrash, predicting_crashes
from .._options.ignore import Ignore
from .._options.merge import Options
from .._serializers import registry
from .._serializers.base import Serializer
from .._serializers.capsules import DoubleFree
from .._snapshot.classes import find
from .._snapshot.model import Snapshot
from .._snapshot.walk import Camera
from .._text import describe_error, short_name
from . import refusal
from .outcome import Outcome

# None may be real data, and a real copy.
FAILED: Final = object()
# Of the notes, only a lost gradient is damage when it happens to the original.
_DAMAGING_TOPICS: Final = ("grad",)


class Trial:
    """Holds the record of the original, and judges each step against it."""

    def __init__(self, obj: object, record: Snapshot, options: Options, camera: Camera) -> None:
        self.obj, self.record, self.options, self.camera = obj, record, options, camera
        self.latest = record  # the original as the last dump left it
        self.rules = Rules(Ignore(options.ignore), partial(camera.take, define_root=True))
        self.search = Search(record, camera, options.timeout)
        self.predicts_crashes = False

    def attempt(
        self, step: Callable[[Any], Any], argument: object
    ) -> tuple[Any, BaseException | None]:
        if not self.predicts_crashes:
            return attempt(step, argument)
        with predicting_crashes():
            return attempt(step, argument)

    def dump(self, serializer: Serializer, outcome: Outcome) -> Any:
        data, error = self.attempt(serializer.dumps, self.obj)
        expected = self.options.raises.get(serializer.name)
        if self.record.has_hooks or not serializer.builtin:
            self._watch_original(outcome, is_refusal=bool(expected) and error is not None)
        if error is None:
            if expected:
                self._accepted(serializer, data, outcome)
            return FAILED if expected else data
        culprit = self.search.dump_error(serializer, error)
        if crash := _as_crash(error, "dump"):
            fail_at(outcome, "crash", culprit, crash, error)
        elif not expected:
            fail_at(outcome, "dump", culprit, describe_error(error), error)
        elif why := refusal.objection(error, self.obj, culprit, expected, self.options.match):
            outcome.fail("refusal", culprit.path, why, error)
        return FAILED

    def damage(self) -> Differences:
        """How the original has changed since the last look."""
        before, self.latest = self.latest, self.camera.take(self.obj)
        return compare(before, self.latest, replace(self.rules, same_object=True))

    def _watch_original(self, outcome: Outcome, is_refusal: bool) -> None:
        known = len(outcome.findings)
        outcome.add("refusal" if is_refusal else "mutation", self.damage(), _DAMAGING_TOPICS)
        outcome.findings[known:] = [
            replace(found, message=f"the dump changed the original: {found.message}", topic=None)
            for found in outcome.findings[known:]
        ]
        outcome.changed_original = len(outcome.findings) > known

    def _accepted(self, serializer: Serializer, data: object, outcome: Outcome) -> None:
        wanted = refusal.names(self.options.raises[serializer.name])
        _, error = self.attempt(serializer.loads, data)
        if error is None:
            outcome.fail("refusal", "obj", f"was accepted; expected the dump to raise {wanted}")
        elif crash := _as_crash(error, "load"):
            fail_at(outcome, "crash", self.search.root(), crash, error)
        else:
            message = f"refused only on load, with {describe_error(error)}"
            outcome.fail("refusal", "obj", f"{message}; expected the dump to raise {wanted}", error)

    def load(self, serializer: Serializer, data: object, outcome: Outcome) -> Any:
        copy, error = self.attempt(serializer.loads, data)
        if error is None:
            return copy
        step = self.search.load_error(serializer, data, error)
        self.load_failed(serializer, outcome, step, describe_error(error), error)
        return FAILED

    def load_failed(
        self,
        serializer: Serializer,
        outcome: Outcome,
        step: Rebuilding | None,
        text: str,
        error: BaseException,
    ) -> None:
        culprit = self.search.rebuilt_part(serializer, step)
        if crash := _as_crash(error, "load"):
            fail_at(outcome, "crash", culprit, crash, error)
            return
        name = step.name if step else culprit.type_name
        if short_name(culprit.type_name) not in name and step and step.number is not None:
            name = f"{culprit.type_name} with {name}"
        outcome.fail("load", culprit.path, f"rebuilding {name} raised {text}", error)

    def differences(
        self,
        serializer: Serializer,
        copy: Snapshot,
        vouches: Callable[[int, int, Place], bool] | None = None,
    ) -> Differences:
        if self.record.is_identical(copy):
            return Differences()
        rules = replace(
            self.rules,
            keeps_storage=serializer.keeps_storage,
            vouches=vouches or equality(self.record, copy),
        )
        return compare(self.record, copy, rules)

    def entanglement(self, serializer: Serializer, copy: Snapshot) -> Differences:
        # A user's serializer that copies nothing would make everything look like a singleton.
        judge = serializer if serializer.builtin else registry.get("deepcopy")

        def is_singleton(part: object) -> bool:
            with predicting_crashes():
                return attempt(lambda: judge.loads(judge.dumps(part)))[0] is part

        return shared_state(self.record, copy, self.rules.ignore, is_singleton)


def equality(original: Snapshot, copy: Snapshot) -> Callable[[int, int, Place], bool]:
    answers: dict[tuple[int, int], bool] = {}

    def are_equal(mine: Any, theirs: Any) -> bool:
        if type(theirs) is not type(mine):  # its class was rebuilt, and `==` often checks for that
            twin = object.__new__(type(mine))
            vars(twin).update(vars(theirs))
            theirs = twin
        answer = find(type(mine), "__eq__")[1](mine, theirs)
        # numpy has a True of its own; an array or an expression is no answer.
        return type(answer).__name__ in ("bool", "bool_") and bool(answer)

    def vouches(i: int, j: int, _: Place) -> bool:
        if (i, j) not in answers:
            answers[i, j] = bool(copy.objects) and bool(
                attempt(are_equal, original.objects[i], copy.objects[j])[0]
            )
        return answers[i, j]

    return vouches


def fail_at(
    outcome: Outcome, kind: str, culprit: Culprit, text: str, error: BaseException | None = None
) -> None:
    outcome.fail(kind, culprit.path, f"({culprit.type_name}): {text}", error)


def _as_crash(error: BaseException, phase: str) -> str | None:
    if isinstance(error, PredictedCrash):
        return f"{error} during {phase}; predicted, since no child process could try it"
    if isinstance(error, DoubleFree):
        return str(error)
    if isinstance(error, SystemExit):
        status = error.code if isinstance(error.code, int) else int(error.code is not None)
        return f"exit status {status} during {phase}, by {describe_error(error)}"
    return None
