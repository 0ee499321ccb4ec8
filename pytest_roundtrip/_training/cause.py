"""Find the step at which two runs part, and what differed going into it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple

from .._snapshot.elements import Tolerance
from .._text import clip, plural
from .steps import Digest, StepRecord

Steps = Sequence[StepRecord]

_MOST_NAMED: Final = 3
_SCHEDULE: Final = ("learning rate", "training mode")
_QUESTIONS: Final = {
    "weights": "Is every parameter saved, and loaded before the first step?",
    "optimizer": "Is the optimizer's state in the checkpoint, and loaded?",
    "learning rate": "Is the scheduler's state in the checkpoint?",
    "batch": (
        "Are the order of the data and the position in it in the checkpoint, "
        "and any generator of your own that adds noise?"
    ),
    "random state": "Is that generator's state in the checkpoint, and restored last?",
    "training mode": "No state dict keeps a module's mode. Is it set again after the load?",
    "frozen weights": "Are they in the checkpoint, or built the same way in every run?",
    "number of batches": (
        "A gradient scaler skips steps, and accumulation delays them. Is their state saved?"
    ),
    "gradient": "Save the gradients too, or write checkpoints only right after a step.",
    "number of steps": (
        "Are the step counter and the state of any early stopping in the checkpoint? "
        "Is the counter off by one?"
    ),
}
_UNSEEN: Final = (
    "All that is watched was equal going into that step. Look at what else the loss depends on: "
    "targets, buffers, a gradient scaler, a module's global, or gradients accumulated earlier."
)


class _Difference(NamedTuple):
    subject: str  # a key of `_QUESTIONS`
    text: str


class FirstDifference(NamedTuple):
    headline: str
    message: str
    advice: str
    subjects: Sequence[str] = ()  # what was seen to differ


def find(first: list[Steps], resumed: list[Steps], tolerance: Tolerance) -> FirstDifference | None:
    """Explain why the runs ended differently, if their steps show it. Each rank has its own."""
    pairs = _pairs(first, resumed, tolerance)
    partings = [number for pair in pairs if (number := pair.parting()) is not None]
    if not partings:
        return next(filter(None, (pair.other_length() for pair in pairs)), None)
    ranks: dict[_Difference, list[int]] = {}
    for rank, pair in enumerate(pairs):
        for difference in pair.differences(min(partings)):
            ranks.setdefault(difference, []).append(rank)
    return _of_ranks(min(partings), ranks, len(pairs))


def at_the_start(
    first: list[Steps], resumed: list[Steps], tolerance: Tolerance
) -> FirstDifference | None:
    """Hold a resumed run only to its weights and state as it begins, and then to the schedule."""
    pairs = _pairs(first, resumed, tolerance)
    for offset in range(len(pairs[0].resumed)):
        ranks: dict[_Difference, list[int]] = {}
        for rank, pair in enumerate(pairs):
            for difference in pair.loose_differences(offset):
                ranks.setdefault(difference, []).append(rank)
        if ranks:
            return _of_ranks(pairs[0].start + offset, ranks, len(pairs))
    return next(filter(None, (pair.other_length() for pair in pairs)), None)


def enters_with_later_weights(
    first: list[Steps], resumed: list[Steps], tolerance: Tolerance
) -> bool:
    """Say whether the resumed run begins with weights that the first had only after some steps."""
    pair = _pairs(first, resumed, tolerance)[0]
    fits = (pair.has_same_weights(step, *pair.resumed[:1]) for step in pair.first if pair.resumed)
    return next((number > 0 for number, is_equal in enumerate(fits) if is_equal), False)


def _pairs(first: list[Steps], resumed: list[Steps], tolerance: Tolerance) -> list["_Runs"]:
    if len(first) == len(resumed):
        return [_Runs(*runs, tolerance) for runs in zip(first, resumed, strict=True)]
    return [_RunsOnOtherRanks(_joined(first), _joined(resumed), tolerance)]


def _of_ranks(number: int, ranks: dict[_Difference, list[int]], count: int) -> FirstDifference:
    texts = [each.text + _on(found, count) for each, found in ranks.items()]
    return _cause(number + 1, list(dict.fromkeys(each.subject for each in ranks)), texts)


def _on(ranks: list[int], count: int) -> str:
    return "" if len(ranks) == count else f" on {', '.join(f'rank {rank}' for rank in ranks)}"


def _cause(step: int, subjects: list[str], texts: list[str]) -> FirstDifference:
    if not subjects:
        return FirstDifference(
            f"the runs part at step {step}",
            f"at optimizer step {step}: the update differs",
            _UNSEEN,
        )
    verb = "differs" if len(subjects) == 1 and not subjects[0].endswith("weights") else "differ"
    equal = [f"the {name}" for name in ("weights", "optimizer") if name not in subjects]
    advice = f"Nothing differed until then in {' or '.join(equal)}. " if equal else ""
    return FirstDifference(
        f"{_listed([f'the {subject}' for subject in subjects])} {verb} at step {step}",
        f"at optimizer step {step}: {'; '.join(texts)}",
        advice + " ".join(_QUESTIONS[subject] for subject in subjects),
        subjects,
    )


def _listed(items: list[str]) -> str:
    if len(items) > _MOST_NAMED + 1:
        items = [*items[:_MOST_NAMED], f"{len(items) - _MOST_NAMED:,} more"]
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


class _Runs:
    """One rank's steps in the first run and in a resumed one, lined up."""

    def __init__(self, first: Steps, resumed: Steps, tolerance: Tolerance) -> None:
        self.first, self.resumed, self.tolerance = first, resumed, tolerance
        self.start = self._start()

    def _start(self) -> int:
        """Return which of the first run's steps the resumed run began with."""
        from_the_end = max(len(self.first) - len(self.resumed), 0)
        if not self.resumed or not self.first:
            return from_the_end

        def fit(index: int) -> tuple[int, int]:
            mine, theirs = self.first[index].weights_before, self.resumed[0].weights_before
            return sum(map(self.are_close, mine, theirs)), -abs(index - from_the_end)

        best = max(range(len(self.first)), key=fit)
        # The start's weights were either never loaded, or saved before the first step was taken.
        return best if best or _batches_left(self.first[0], self.resumed[0]) else from_the_end

    def are_close(self, mine: Any, theirs: Any) -> bool:
        rtol, atol = self.tolerance
        if type(mine) is type(theirs) is Digest and mine.hash != theirs.hash and mine.size:
            # Errors of rounding have either sign, so their sum grows with the root of the count.
            allowed = (atol * mine.size + rtol * mine.magnitude) / math.sqrt(mine.size)
            return (
                max(abs(mine.total - theirs.total), abs(mine.magnitude - theirs.magnitude))
                <= allowed
            )
        if type(mine) is type(theirs) is Digest:
            return mine.hash == theirs.hash
        if {type(mine), type(theirs)} <= {int, float}:
            return bool(abs(mine - theirs) <= rtol * abs(mine))
        return bool(mine == theirs)

    def has_same_weights(self, mine: StepRecord, theirs: StepRecord) -> bool:
        is_same_size = len(mine.weights_before) == len(theirs.weights_before)
        return is_same_size and all(map(self.are_close, mine.weights_before, theirs.weights_before))

    def loose_differences(self, offset: int) -> list[_Difference]:
        """Return those in the schedule, and in all else if it is these parameters' first step."""
        if self.start + offset >= len(self.first) or offset >= len(self.resumed):
            return []
        mine, theirs = self.first[self.start + offset], self.resumed[offset]
        found = [*self._in_the_model(mine, theirs), *self._in_frozen_weights(mine, theirs)]
        return [each for each in found if theirs.is_untouched or each.subject in _SCHEDULE]

    def _in_frozen_weights(self, mine: StepRecord, theirs: StepRecord) -> Iterator[_Difference]:
        frozen = ((name, theirs.frozen.get(name, was), was) for name, was in mine.frozen.items())
        if names := [clip(name, 80) for name, *pair in frozen if not self.are_close(*pair)]:
            yield _Difference("frozen weights", f"frozen {_listed(names)} changed")

    def parting(self) -> int | None:
        """Return the first step after which the weights differ, counted in the first run."""
        pairs = enumerate(zip(self.first[self.start :], self.resumed, strict=False), self.start)
        for number, (mine, theirs) in pairs:
            is_same_size = len(mine.weights_after) == len(theirs.weights_after)
            if not (
                is_same_size and all(map(self.are_close, mine.weights_after, theirs.weights_after))
            ):
                return number
        return None

    def other_length(self) -> FirstDifference | None:
        before, after = len(self.first), self.start + len(self.resumed)
        if before == after:
            return None
        message = f"the number of steps differs: {before:,} became {after:,}"
        return FirstDifference(
            f"it takes {plural(after, 'step')} in all, and not {before:,}",
            message,
            _QUESTIONS["number of steps"],
            ["number of steps"],
        )

    def differences(self, number: int) -> list[_Difference]:
        if not (self.start <= number < min(len(self.first), self.start + len(self.resumed))):
            return []
        mine, theirs = self.first[number], self.resumed[number - self.start]
        found = [*self._in_the_model(mine, theirs), *self._in_frozen_weights(mine, theirs)]
        return found + list(self._in_the_inputs(number, mine, theirs, found))

    def _in_the_model(self, mine: StepRecord, theirs: StepRecord) -> Iterator[_Difference]:
        weights = zip(mine.names, mine.weights_before, theirs.weights_before, strict=False)
        if names := [clip(name, 80) for name, *pair in weights if not self.are_close(*pair)]:
            yield _Difference("weights", f"the weights of {_listed(names)} differ")
        if entries := self._entries(mine, theirs):
            yield _Difference("optimizer", f"in the optimizer, {_listed(entries)}")
        rates = zip(mine.rates, theirs.rates, strict=False)
        if pair := next((pair for pair in rates if not self.are_close(*pair)), None):
            yield _Difference(
                "learning rate", "learning rate {} became {}".format(*_distinct(*pair))
            )
        modes = (name for name, mode in mine.modes.items() if theirs.modes.get(name, mode) != mode)
        if name := next(modes, None):
            was = mine.modes[name]
            yield _Difference(
                "training mode", f"training of {clip(name, 80)}: {was} became {not was}"
            )

    def _entries(self, mine: StepRecord, theirs: StepRecord) -> list[str]:
        found: dict[str, str] = {}
        for key in mine.optimizer | theirs.optimizer:
            number, entry = key
            before, after = mine.optimizer.get(key), theirs.optimizer.get(key)
            if entry in found or self.are_close(before, after):
                continue
            owner = (
                f" of {mine.names[number]}"
                if number is not None and number < len(mine.names)
                else ""
            )
            if Digest not in (type(before), type(after)) and None not in (before, after):
                found[entry] = f"{entry!r}{owner} was {before!r} and is {after!r}"
            elif number is not None:  # a load may add a setting
                found[entry] = f"{entry!r}{owner} {'is missing' if after is None else 'differs'}"
        return list(found.values())

    def _in_the_inputs(
        self, number: int, mine: StepRecord, theirs: StepRecord, others: list[_Difference]
    ) -> Iterator[_Difference]:
        left = _batches_left(mine, theirs) if number == self.start else []
        batch = left or mine.batch
        if is_other_batch := batch != theirs.batch:
            yield _batch_difference(batch, theirs.batch)
        if left:  # the runs can be compared only from the step's end
            changed = [n for n, at in mine.random_after.items() if at != theirs.random_after.get(n)]
            drawn = [n for n in changed if mine.random_before.get(n) != mine.random_after[n]]
            yield from map(_random_difference, drawn)
            if not (drawn or others or is_other_batch):
                yield _Difference("gradient", "the checkpoint was written in mid-accumulation")
            return
        earlier = self.first[number - 1].random_after if number else {}
        for whose, state in mine.random_before.items():
            # A loader draws at each epoch's start, which matters only if it shows in the batch.
            may_matter = is_other_batch or not others
            drew = state != mine.random_after.get(whose) or (
                may_matter and state != earlier.get(whose, state)
            )
            if drew and state != theirs.random_before.get(whose):
                yield _random_difference(whose)


def _batches_left(mine: StepRecord, theirs: StepRecord) -> list[int]:
    """Return the inputs from where the resumed run began, if that was in the middle of the step."""
    if theirs.batch and theirs.batch[0] in mine.batch[1:] and theirs.batch[0] != mine.batch[0]:
        return mine.batch[mine.batch.index(theirs.batch[0]) :]
    return []


def _batch_difference(mine: list[int], theirs: list[int]) -> _Difference:
    if mine and theirs and all(a == b for a, b in zip(mine, theirs, strict=False)):
        more = "more" if len(theirs) > len(mine) else "fewer"
        return _Difference("number of batches", f"the step comes after {more} batches")
    return _Difference("batch", "the batch differs")


def _random_difference(whose: str) -> _Difference:
    return _Difference("random state", f"the random state of {whose} differs")


class _RunsOnOtherRanks(_Runs):
    """Runs on different numbers of ranks, whose batches and random states can't be compared."""

    def _in_the_inputs(self, *_: object) -> Iterator[_Difference]:
        return iter(())


def _distinct(before: float | None, after: float | None) -> tuple[str, str]:
    short = f"{before or 0:.6g}", f"{after or 0:.6g}"
    return short if short[0] != short[1] else (repr(before), repr(after))


def _joined(ranks: list[Steps]) -> Steps:
    """Return rank 0's steps, with the sums of each sharded tensor taken over all ranks."""

    def whole(*parts: Any) -> Any:
        if not (type(parts[0]) is Digest and parts[0].is_shard):
            return parts[0]
        shards = [part for part in parts if type(part) is Digest]
        total, magnitude, size = (sum(part[field] for part in shards) for field in (1, 2, 3))
        return Digest(hash(tuple(shards)), total, magnitude, size)

    return [
        steps[0]._replace(
            weights_before=list(map(whole, *(step.weights_before for step in steps))),
            weights_after=list(map(whole, *(step.weights_after for step in steps))),
            optimizer={
                key: whole(*(s.optimizer.get(key) for s in steps)) for key in steps[0].optimizer
            },
        )
        for steps in zip(*ranks, strict=False)
    ]
