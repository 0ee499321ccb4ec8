"""Use the original, and hold each copy to what it did."""

from dataclasses import replace

from .._compare.differ import compare
from .._compare.values import first_difference
from .._options.ignore import Ignore
from .._snapshot.elements import Tolerance
from .._use import calls, probes
from .._use.calls import Used
from .._use.conditions import Conditions
from .outcome import Outcome
from .trial import Trial, equality


def probe(trial: Trial, outcomes: list[Outcome]) -> None:
    on_original = {(found.path, found.probe.action): found for found in probes.run(trial.record)}
    for outcome in outcomes:
        if outcome.serializer in trial.options.raises:
            continue
        for path, tried, text, raised, error in on_original.values():
            if raised and tried.must_pass:
                message = f"{tried.action} the original raised {text}"
                replace(outcome, where="").fail("use", path, message, error)
        for path, tried, text, raised, error in outcome.probed:
            original = on_original.get((path, tried.action))
            if raised and not (original and original.raised):
                outcome.fail("use", path, f"{tried.action} the copy raised {text}", error)
            elif original and not (raised or original.raised) and text != original.text:
                # Where the structure differs, or is ignored, the text would only repeat that.
                message = f"{tried.compared} {first_difference(original.text, text)}"
                if not (outcome.findings or trial.options.ignore):
                    outcome.fail("mismatch", path, message)


def call(trial: Trial, outcomes: list[Outcome], use: calls.Use, under: Conditions) -> None:
    __tracebackhide__ = True
    expected = calls.on_original(use, trial.obj, trial.camera, under)
    for outcome in outcomes:
        if outcome.use_copy is not None:
            actual, outcome.use_copy = outcome.use_copy(), None
            _judge(trial, expected, actual, outcome)


def _judge(trial: Trial, expected: Used, actual: Used, outcome: Outcome) -> None:
    if expected.result is None or actual.result is None:
        outcome.fail("use", "obj", f"use() on the copy raised {actual.text}", actual.error)
        return
    if expected.is_the_object != actual.is_the_object:
        who = "original" if expected.is_the_object else "copy"
        outcome.fail("use", "use(obj)", f"returned None, or its argument, only for the {who}")
        return
    options = trial.options
    rules = replace(
        trial.rules,
        tolerance=Tolerance(options.rtol, options.atol),
        vouches=equality(expected.result, actual.result),
    )
    if not expected.is_the_object:
        rules = replace(rules, root="use(obj)", ignore=Ignore(rules.ignore.names))
    differences = compare(expected.result, actual.result, rules)
    # A difference that was there before the use has been reported.
    before = {found.path for found in outcome.findings}
    before.update(note.path for note in outcome.notes if note.topic == "cache")
    differences.kept = [found for found in differences.kept if found.path not in before]
    outcome.add("use", differences, options.strict if expected.is_the_object else ())
