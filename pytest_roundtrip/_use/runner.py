"""Call the test's `use` function and record what comes of it."""

import io
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import Any, Final, NamedTuple

from .. import _libraries
from .._attempt import attempt, without_machinery
from .._ignore import Ignore
from .._snapshot.model import Recording, Snapshot
from .._snapshot.places import places_of
from .._snapshot.recorder import Recorder
from .._text import describe_error
from . import conditions

MOST_ITEMS: Final = 1000  # of an iterator that `use` returns


class Used(NamedTuple):
    result: Snapshot | None  # None if it raised
    returned_no_value: bool = False  # it returned nothing, or its argument
    # By the steps to each tensor that can learn, if any of them did.
    gradients: dict[tuple[str, ...], Snapshot] = {}  # noqa: RUF012
    text: str = ""
    error: BaseException | None = None
    is_cut_short: bool = False  # it returned an iterator with more items than were read

    def detached(self) -> "Used":
        """Return plain data, which holds no part of the copy."""
        result = self.result.detached() if isinstance(self.result, Recording) else self.result
        gradients = {path: _detached(each) for path, each in self.gradients.items()}
        return self._replace(result=result, gradients=gradients, error=None)


def _detached(snapshot: Snapshot) -> Snapshot:
    return snapshot.detached() if isinstance(snapshot, Recording) else snapshot


@dataclass(frozen=True)
class UseRunner:
    """A `use`, and all that must be the same each time that it runs."""

    use: Callable[[Any], object]
    under: conditions.Conditions
    recorder: Recorder
    ignore: tuple[str, ...]
    view: Callable[[Any], object]  # what is compared of the object, if `use` returns nothing

    def on_original(self, obj: object) -> Used:
        __tracebackhide__ = True
        return self._run(obj, lambda run: (run(), None))

    def on_copy(self, copy: object) -> Used:
        return self._run(copy, attempt)

    def _run(self, obj: object, run: Callable[..., tuple[Any, BaseException | None]]) -> Used:
        __tracebackhide__ = True
        before, trainable = self._trainable(obj)
        conditions.restore(self.under)
        watch = _libraries.load("torch.training").gradients_of if trainable else nullcontext
        with watch(trainable) as added:
            returned, error = run(lambda: self.use(obj))
            if error is None:
                result, error = run(lambda: with_items(returned, obj))
        if error is not None:
            return Used(None, text=describe_error(error), error=without_machinery(error))
        returned_no_value = result is None or result is obj
        used = Used(
            self.recorder.record(self.view(obj) if returned_no_value else result), returned_no_value
        )
        if result is not returned and len(result) == MOST_ITEMS:
            used = used._replace(is_cut_short=True)
        if before is None or not added:
            return used
        places = places_of(before, trainable, Ignore(self.ignore))
        return used._replace(
            gradients={p.steps(): self.recorder.record(added.get(n)) for n, p in places.items()},
        )

    def _trainable(self, obj: object) -> tuple[Recording | None, dict[int, Any]]:
        if not _libraries.is_imported("torch"):
            return None, {}
        record, torch = self.recorder.record(obj, cautious=True), _libraries.load("torch.training")
        tensors = ((node, record.objects[node]) for node in record.elements)
        return record, {node: tensor for node, tensor in tensors if torch.is_trainable(tensor)}


def with_items(result: object, obj: object) -> object:
    """Return the first items in place of an iterator."""
    is_iterator = issubclass(type(result), Iterator) and not isinstance(result, io.IOBase)
    return list(islice(result, MOST_ITEMS)) if is_iterator and result is not obj else result  # type: ignore[call-overload]
