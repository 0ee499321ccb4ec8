"""The object under test, with its recording: what each copy is held to."""

import sys
from collections.abc import Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, Final

from .._attempt import attempt
from .._compare import common_parts, sentinels
from .._compare.differ import compare
from .._compare.differences import Acceptance, Difference, Differences, Rules
from .._diagnose.search import Search
from .._guard import owned
from .._guard.assignment import frozen_among
from .._guard.definitions import definitions_kept
from .._guard.iterators import have_same_items
from .._ignore import Ignore
from .._options.merge import Options
from .._serializers.base import Codec
from .._snapshot.inert import has_foreign_reducer
from .._snapshot.model import NO_OBJECT, Recording
from .._snapshot.places import Place, places
from .._snapshot.recorder import Recorder
from .._use.conditions import Conditions
from .._use.runner import UseRunner
from .._use.views import view_for
from . import expected

_SAFE_DEPTH: Final = 5000


@dataclass(frozen=True)
class Original:
    obj: Any
    record: Recording
    options: Options
    recorder: Recorder
    conditions: Conditions | None = None
    # The first recording, once printing or `use` has changed the object.
    before_use: Recording | None = None
    # The object here is still as new, so each child of the second round prints it first.
    is_printed_only_in_children: bool = False
    # Ids of what classes and modules held before the first dump, as far as that has been asked.
    held_by_classes: Set[int] = frozenset()
    knows_common_parts: bool = False
    sentinel_finder: sentinels.Finder = field(default_factory=sentinels.Finder)

    @classmethod
    def of(cls, obj: object, options: Options, recorder: Recorder) -> "Original":
        return cls(obj, recorder.record(obj, options.crash_guard != "never"), options, recorder)

    @property
    def is_second_round(self) -> bool:
        """Whether printing or `use` has changed the object. Copies are then only compared."""
        return self.before_use is not None

    @property
    def are_copies_used(self) -> bool:
        return self.options.use is not None and not self.is_second_round

    def with_options(self, **changes: Any) -> "Original":
        return replace(self, options=replace(self.options, **changes))

    def is_inert_under(self, *codecs: Codec) -> bool:
        """Say whether these would run only code that is known to do no harm."""
        known = self._is_inert_by_serializer
        for codec in codecs if self.record.inert else ():
            if codec.name not in known:
                has_reducer = has_foreign_reducer(self.record.classes, codec.reducers)
                known[codec.name] = codec.runs_only_object_hooks and not has_reducer
            if not known[codec.name]:
                return False
        return self.record.inert

    @cached_property
    def _is_inert_by_serializer(self) -> dict[str, bool]:
        return {}

    def needs_guard(self, *codecs: Codec) -> bool:
        if self.options.crash_guard != "auto":
            return self.options.crash_guard == "always"
        # With the recursion limit lifted, a deep graph overflows the C stack.
        may_overflow = min(sys.getrecursionlimit(), len(self.record.forms)) > _SAFE_DEPTH
        return may_overflow or not self.is_inert_under(*codecs)

    def knowing_common_parts(self) -> "Original":
        """Add what classes and modules hold. It is slow, and only a copy that shares needs it."""
        held = common_parts.held_by_classes(classes := self.record.classes, self.obj)
        held |= common_parts.reached_from_libraries(classes, self.obj)
        return replace(self, held_by_classes=held, knows_common_parts=True)

    def printed_in_each_child(self) -> "Original":
        return replace(self, before_use=self.record, is_printed_only_in_children=True)

    def recorded_again(self) -> "Original":
        """Record the object as it is now, native parts too, where a crash is safe or ruled out."""
        return replace(self, record=self.recorder.record(self.obj, like=self.record))

    def as_it_is_now(self) -> "Original":
        """Record it after printing or `use`. Native types that no child has tried stay unread."""
        record = self.recorder.record(self.obj, self.options.crash_guard != "never")
        finder = sentinels.Finder()  # that may have changed the globals too
        return replace(self, record=record, before_use=self.record, sentinel_finder=finder)

    def dump(self, codec: Codec) -> tuple[Any, BaseException | None]:
        """Return the data, or the error. The positions of the object's files are put back."""
        if not self.files:
            return attempt(codec.dumps, self.obj)
        with owned.positions_kept(self.files):
            return attempt(codec.dumps, self.obj)

    def load(self, codec: Codec, data: Any) -> tuple[Any, BaseException | None]:
        """Return the copy, or the error. What the load writes into classes is put back."""
        if self.is_inert_under(codec):
            return attempt(codec.loads, data)
        with definitions_kept(codec, data):
            return attempt(codec.loads, data)

    def copy_by(self, codec: Codec) -> tuple[Any, BaseException | None]:
        """Return a copy, or the error, from a serializer that is known to do no harm."""
        data, error = self.dump(codec)
        copy, error = self.load(codec, data) if error is None else (None, error)
        return (copy, None) if error is None else (NO_OBJECT, error)

    def acceptance(self, codec: Codec, kind: str) -> Acceptance | None:
        return expected.acceptance(self.options, codec, kind)

    def trust_natives(self) -> None:
        """Let the test's process read the native types that a child has survived reading."""
        for name in self.record.unread_natives:
            self.recorder.is_readable.setdefault(name, True)

    def flush_files(self) -> None:
        owned.flush(self.files)

    @cached_property
    def compared(self) -> Recording:
        mode = self.options.compare
        return self.record if mode == "all" else self.recorder.record(view_for(mode)(self.obj))

    @cached_property
    def rules(self) -> Rules:
        ignore, recorder = Ignore(self.options.ignore), self.recorder
        return _rules_of(ignore, recorder)._replace(before_use=self.before_use)

    @cached_property
    def sentinels(self) -> list[sentinels.Sentinel]:
        return self.sentinel_finder.sentinels_in(self.compared)

    @cached_property
    def search(self) -> Search:
        return Search(self.record, self.recorder.layouts, self.options.timeout)

    @cached_property
    def files(self) -> list[Any]:
        return [] if self.record.inert else owned.files_of(self.record)

    @cached_property
    def use_runner(self) -> UseRunner | None:
        options = self.options
        if options.use is None or self.conditions is None:
            return None
        view = view_for(options.compare)
        return UseRunner(options.use, self.conditions, self.recorder, options.ignore, view)

    def place_at(self, steps: tuple[str, ...]) -> Place:
        """Return the place that another process named, with the class to blame there."""
        for node, place in places(self.record):
            if place.trail[1:] == steps[-1:] and place.steps() == steps:
                return place.inside(self.record.objects[node])
        return reduce(Place.step, steps, Place())

    def changes_in(self, later: Recording, codec: Codec) -> Differences:
        def judge(difference: Difference) -> Difference:
            # A format that promises only behaviour may stamp its settings on the object.
            is_stamp = difference.is_set and self.options.compare != "all"
            return difference.as_equal() if is_stamp else difference

        return compare(
            self.record,
            later,
            self.rules._replace(
                same_object=True,
                judge=judge,
                acceptance=self.acceptance(codec, "mutation"),
            ),
        )


def _rules_of(ignore: Ignore, recorder: Recorder) -> Rules:
    """They don't refer to themselves, so a check's recordings are freed as soon as it ends."""

    def are_equal(mine: object, theirs: object) -> bool:
        left, right = map(recorder.record, (mine, theirs))
        return None not in compare(left, right, _rules_of(ignore, recorder)).counts

    def frozen_in(record: Recording) -> set[int]:
        if record not in frozen:
            pairs = zip(record.objects, record.forms, strict=True)
            frozen.clear()
            frozen[record] = frozen_among([part for part, form in pairs if form.may_be_frozen])
        return frozen[record]

    frozen: dict[Recording, set[int]] = {}  # of the last one that was asked about
    return Rules(ignore, recorder.define, partial(have_same_items, are_equal=are_equal), frozen_in)
