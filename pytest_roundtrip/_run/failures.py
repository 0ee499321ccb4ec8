"""Turn a dump or a load that failed into findings, at the parts that are to blame."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, Final

from .._diagnose.loads import Rebuilding
from .._diagnose.search import Culprit
from .._guard.definitions import definitions_kept
from .._guard.harm import Harm
from .._guard.owned import positions_kept
from .._guard.predict import PredictedCrash
from .._guard.steps import DROP, DUMP, LOAD
from .._serializers.base import Codec
from .._serializers.capsules import DoubleFree
from .._snapshot.model import Recording
from .._snapshot.places import Place, place_of_cell
from .._text import describe_error, short_name
from . import refusal
from .expected import is_accepted
from .original import Original
from .result import SerializerResult

_MOST_CULPRITS: Final = 10


def of_dump(original: Original, codec: Codec, error: BaseException) -> Iterator[SerializerResult]:
    """Yield ever more exact results. All but the first run the object's hooks again."""
    search, blank = original.search, SerializerResult(codec.name)
    yield _dump_error(blank, original, search.root(), error)
    with positions_kept(original.files):
        culprit = search.dump_error(codec, error)
        yield (result := _dump_error(blank, original, culprit, error))
        if not culprit.is_root and [finding.kind for finding in result.findings] == ["dump"]:
            for other, its_error in search.further_dump_errors(codec, culprit):
                unaccepted = (f for f in result.findings if not is_accepted(f, original.options))
                if len(list(unaccepted)) >= _MOST_CULPRITS:
                    yield result._replace(left_out=1)
                    return
                yield (result := _dump_error(result, original, other, its_error))


def _dump_error(
    result: SerializerResult, original: Original, culprit: Culprit, error: BaseException
) -> SerializerResult:
    if crash := _as_crash(error, DUMP):
        return result.failing_at("crash", culprit, crash, error, harmful=True)
    options = original.options
    if not (expected := options.raises.get(result.serializer)):
        is_clean = refusal.is_clean(error, culprit)
        return result.failing_at("dump", culprit, describe_error(error), error, deliberate=is_clean)
    if why := refusal.objection(error, original.obj, culprit, expected, options.match):
        part = culprit.type_name if why.names_part else ""
        return result.failing("refusal", culprit.place, why.text, error, part=part)
    return result


def of_missing_refusal(
    original: Original, codec: Codec, load_error: BaseException | None
) -> SerializerResult:
    """Return the result of a dump that should have been refused."""
    result, root = SerializerResult(codec.name), original.search.root()
    wanted = f"expected the dump to raise {refusal.names(original.options.raises[codec.name])}"
    if load_error is None:
        return result.failing("refusal", root.place, f"was accepted; {wanted}")
    if crash := _as_crash(load_error, LOAD):
        return result.failing_at("crash", root, crash, load_error, harmful=True)
    message = f"refused only on load, with {describe_error(load_error)}; {wanted}"
    return result.failing("refusal", root.place, message, load_error)


def of_load(
    result: SerializerResult, original: Original, codec: Codec, data: Any, error: BaseException
) -> Iterator[SerializerResult]:
    """Yield a result at once, and a more exact one from running the load again."""
    yield not_rebuilt(result, original, codec, None, describe_error(error), error)
    if not codec.reads_stored_file and (steps := codec.refused_entry(original.obj)):
        place = reduce(Place.step, steps, original.search.root().place)
        message = f"a load with weights_only=True refuses this entry: {describe_error(error)}"
        yield result.failing("load", place, message, error)
        return
    with definitions_kept(codec, data):
        step = original.search.load_error(codec, data, error)
    yield not_rebuilt(result, original, codec, step, describe_error(error), error)


def not_rebuilt(
    result: SerializerResult,
    original: Original,
    codec: Codec,
    step: Rebuilding | None,
    text: str,
    error: BaseException,
) -> SerializerResult:
    """Add the finding of a load that raised at this step."""
    culprit = original.search.rebuilt_by(codec, step)
    if crash := _as_crash(error, LOAD):
        return result.failing_at("crash", culprit, crash, error, harmful=True)
    name = step.name if step else culprit.type_name
    has_number = step is not None and step.number is not None
    if has_number and short_name(culprit.type_name) not in name and not codec.reads_stored_file:
        name = f"{culprit.type_name} with {name}"
    return result.failing("load", culprit.place, f"rebuilding {name} raised {text}", error)


def with_blocked_actions(
    result: SerializerResult, record: Recording, harm: list[Harm]
) -> SerializerResult:
    """Add what the guard kept a hook from doing to the original's files and processes."""
    for step, position, action in harm:
        place = place_of_cell(record, position)
        if step == DROP:
            kind, doer = "entangled", "the copy's finalizer"
        else:
            kind, doer = "mutation", f"the {step}" if step in (DUMP, LOAD) else step
        result = result.failing(
            kind, place, f"{doer} would {action}", harmful=True, is_blocked=True
        )
    return result


def _as_crash(error: BaseException, step: str) -> str | None:
    if isinstance(error, PredictedCrash):
        return f"{error} during {step}; predicted, since no child process could try it"
    if isinstance(error, DoubleFree):
        return str(error)
    if isinstance(error, SystemExit):
        status = error.code if isinstance(error.code, int) else int(error.code is not None)
        return f"exit status {status} during {step}, by {describe_error(error)}"
    return None
