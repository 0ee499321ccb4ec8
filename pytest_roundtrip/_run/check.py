"""The whole check of one object: record it, and take the steps here or in all ranks."""

import threading
from contextlib import ExitStack
from dataclasses import replace
from typing import Final

from .._log import log
from .._options.merge import Options
from .._serializers import registry
from .._serializers.base import Codec
from .._snapshot.recorder import Recorder
from .._system.real import os
from .._text import type_name
from .._use import conditions, views
from .forked import Borrow
from .original import Original
from .ranks.steps import StepsInRanks, needs_the_group
from .steps import Checked, Steps, Wanted

# The random state, the warning filters and the worker belong to the whole process.
ONE_AT_A_TIME: Final = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ONE_AT_A_TIME._at_fork_reinit)  # type: ignore[attr-defined]


def codecs_for(obj: object, options: Options) -> list[Codec]:
    """Return the serializers that the options name. Raises OptionError if one can't take `obj`."""
    views.require_viewable(obj, options.compare)
    codecs = map(registry.get, options.serializers)
    return [codec.bind(obj, options.fresh) if codec.bind else codec for codec in codecs]


def check(
    obj: object, options: Options, wanted: Wanted, chosen: list[Codec] | None = None
) -> Checked:
    """Check `obj` with the `chosen` serializers, or those that the options name."""
    __tracebackhide__ = True
    codecs = chosen or codecs_for(obj, options)
    with ONE_AT_A_TIME:
        original = Original.of(obj, options, Recorder(options.max_objects))
        return check_recorded(original, codecs, wanted)


def check_recorded(
    original: Original, codecs: list[Codec], wanted: Wanted, borrow: Borrow | None = None
) -> Checked:
    """Check an object that has been recorded. `borrow` gives a child that saves a fork."""
    __tracebackhide__ = True
    log.debug("checking a %s", type_name(type(original.obj)))
    with ExitStack() as cleanup:
        if original.options.use or not original.is_inert_under(*codecs):  # hooks may draw too
            original = replace(original, conditions=cleanup.enter_context(conditions.preserved()))
        steps = Steps(original, codecs, wanted, cleanup)
        if needs_the_group(original):
            steps.leave_all_to_the_group()
        else:
            steps.run_serializers(borrow)
        if not steps.needs_the_group:
            return steps.take_the_rest()
        if original.options.hooks_run_only_in_children:
            steps.leave_all_to_the_group()
            return steps.conclude()
        log.debug("it needs the process group, so all ranks take the steps together")
        return StepsInRanks(original, codecs, wanted, cleanup).take_all(steps.results)
