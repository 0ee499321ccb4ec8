"""The object under test, with its recording: what each copy is held to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

from .. import _libraries
from .._compare import common_parts
from .._compare.differ import compare
from .._compare.differences import Difference, Differences, Rules
from .._diagnose.search import Search
from .._guard import owned
from .._guard.iterators import have_same_items
from .._ignore import Ignore
from .._options.merge import Options
from .._serializers.base import Codec
from .._snapshot.model import Recording
from .._snapshot.places import Place, places
from .._snapshot.recorder import Recorder
from .._use.calls import Call
from .._use.conditions import Conditions


def view_for(mode: str) -> Callable[[Any], object]:
    """What the option `compare` looks at, of the original and of each copy."""
    if mode == "weights":
        return _libraries.load("torch_training").weights  # type: ignore[no-any-return]
    return (lambda obj: obj) if mode == "all" else lambda _: None


@dataclass(frozen=True)
class Original:
    obj: Any
    record: Recording
    options: Options
    recorder: Recorder
    conditions: Conditions | None = None
    # The first recording, once `use` has run on the object.
    before_use: Recording | None = None
    # Ids of what classes and their modules held before the first dump, once that is needed.
    held_by_classes: set[int] | None = None

    @classmethod
    def of(cls, obj: object, options: Options, recorder: Recorder) -> "Original":
        return cls(obj, recorder.record(obj, options.crash_guard != "never"), options, recorder)

    def is_inert_under(self, *codecs: Codec) -> bool:
        """Whether these would run only code that is known to do no harm."""
        return self.record.inert and all(codec.runs_only_object_hooks for codec in codecs)

    def knowing_common_parts(self) -> "Original":
        """This is slow, and only a copy that shares something needs it."""
        return replace(self, held_by_classes=common_parts.held_by_classes(self.record.classes))

    def recorded_again(self) -> "Original":
        """With the native parts too, so only where a crash is safe or has been ruled out."""
        return replace(self, record=self.recorder.record(self.obj, like=self.record))

    @cached_property
    def compared(self) -> Recording:
        mode = self.options.compare
        return self.record if mode == "all" else self.recorder.record(view_for(mode)(self.obj))

    @cached_property
    def rules(self) -> Rules:
        def are_equal(mine: object, theirs: object) -> bool:
            left, right = map(self.recorder.record, (mine, theirs))
            return None not in compare(left, right, rules).counts

        rules = Rules(
            Ignore(self.options.ignore),
            self.recorder.define,
            lambda mine, theirs: have_same_items(mine, theirs, are_equal),
            before_use=self.before_use,
        )
        return rules

    @cached_property
    def search(self) -> Search:
        return Search(self.record, self.recorder.layouts, self.options.timeout)

    @cached_property
    def files(self) -> list[Any]:
        return [] if self.record.inert else owned.files_of(self.record)

    @cached_property
    def call(self) -> Call | None:
        options = self.options
        if options.use is None or self.conditions is None:
            return None
        view = view_for(options.compare)
        return Call(options.use, self.conditions, self.recorder, options.ignore, view)

    def place_at(self, steps: tuple[str, ...]) -> Place:
        """A place that another process or a copy named, with the class that is to blame there."""
        for node, place in places(self.record):
            if place.trail[1:] == steps[-1:] and place.steps() == steps:
                return place.inside(self.record.objects[node])
        return reduce(Place.step, steps, Place())

    def changes_in(self, later: Recording) -> Differences:
        def judge(difference: Difference) -> Difference:
            # A format that promises only behaviour may stamp its settings on the object.
            is_stamp = difference.is_set and self.options.compare != "all"
            return difference.as_equal() if is_stamp else difference

        return compare(self.record, later, replace(self.rules, same_object=True, judge=judge))
