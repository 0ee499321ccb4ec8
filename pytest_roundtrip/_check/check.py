"""The whole check of one object."""

from contextlib import nullcontext
from typing import Any, NamedTuple

from .._options.merge import Options
from .._serializers import registry
from .._snapshot.walk import Camera
from .._use import conditions, probes
from . import usage
from .outcome import Outcome
from .round import Round


class Checked(NamedTuple):
    outcomes: list[Outcome]
    copy: Any  # unused, and made before the original was used; None if no serializer passed
    devices: set[str]  # of the tensors that it met


def check(obj: object, options: Options, wants_copy: bool) -> Checked:
    __tracebackhide__ = True
    serializers = [registry.get(name) for name in options.serializers]
    camera = Camera(options.max_objects)
    first = Round(obj, options, camera, uses=True)
    record = first.trial.record
    # Hooks and constructors may draw random numbers too.
    draws = options.use or record.has_hooks or not all(s.builtin for s in serializers)
    with conditions.preserved() if draws else nullcontext() as under:
        outcomes = first.run(serializers, under)
        copy = _unused_copy(first, outcomes) if wants_copy else None

        first.last_data = first.last_copy = None

        is_probed = options.probe and bool(probes.planned(record))
        if options.probe:
            usage.probe(first.trial, outcomes)
        if options.use and under:
            usage.call(first.trial, outcomes, options.use, under)

        devices = record.devices
        # A serializer that could not dump or load has nothing new to show.
        again = [outcome for outcome in outcomes if outcome.has_copy or not outcome.findings]
        if again and (is_probed or options.use) and _may_have_changed(first):
            second = Round(obj, options, camera, uses=False)
            later = second.run([registry.get(outcome.serializer) for outcome in again], under)
            for outcome, after_use in zip(again, later, strict=True):
                outcome.add_after_use(after_use)
            devices = devices | second.trial.record.devices
    return Checked(outcomes, copy, devices)


def _may_have_changed(first: Round) -> bool:
    trial = first.trial
    if trial.record.has_hidden_state or trial.record.unread_natives:
        return True
    return not trial.latest.is_identical(trial.camera.take_cautiously(trial.obj))


def _unused_copy(first: Round, outcomes: list[Outcome]) -> Any:
    passed = [outcome for outcome in outcomes if outcome.has_copy and not outcome.findings]
    if not passed:
        return None
    # One that is expected to fail may yet do so in use.
    outcome = next(
        (o for o in reversed(passed) if o.serializer not in first.options.xfail), passed[-1]
    )
    return first.unused_copy(outcome)
