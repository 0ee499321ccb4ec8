"""Hold each copy's `use` to what the original's did."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Final

from .._compare.differ import compare
from .._compare.differences import Difference, Differences, Rules
from .._ignore import Ignore
from .._serializers.base import Codec
from .._snapshot.elements import Tolerance
from .._snapshot.model import Recording
from .._snapshot.parts import Label
from .._snapshot.places import Place
from .._use.runner import MOST_ITEMS, Used
from .further_copies import ForAlignment, ForSpread, SpareDump
from .original import Original
from .result import Results, SerializerResult
from .spread import Spread

_DUE_TO_ALIGNMENT: Final = (
    "differs in its last digits, but only because the original's tensors are aligned otherwise "
    "in memory, as weights that are mapped from a file are"
)
_WITHIN_THE_SPREAD: Final = (
    "on the device, use= gives other last digits each time, even on copies from one dump, "
    "so differences of that size were allowed"
)
_NOT_REPEATABLE: Final = (
    "Two copies from one dump give different results too. Seed every generator, and use "
    "deterministic algorithms, or pass rtol=."
)


def result_place(original: Original) -> Place:
    return Place("use(obj)", trail=((), "()"), owner=(type(original.obj), "use()"))


def raised(original: Original, result: SerializerResult, used: Used) -> SerializerResult:
    root = original.search.root().place
    return result.failing("use", root, f"use() on the copy raised {used.text}", used.error)


def judge_all(
    original: Original, codecs: Mapping[str, Codec], results: Results, spare: SpareDump | None
) -> Results:
    """Use the original, and hold each copy's use to that."""
    __tracebackhide__ = True
    assert original.use_runner is not None
    expected = original.use_runner.on_original(original.obj)
    aligned = spare if isinstance(spare, ForAlignment) else None
    spread = None
    if isinstance(spare, ForSpread):
        spread = Spread(spare.use_another, partial(_differences, original, rules=original.rules))
    return {
        name: _judge(original, codecs[name], result, expected, aligned, spread)
        for name, result in results.items()
    }


def _judge(
    original: Original,
    codec: Codec,
    result: SerializerResult,
    expected: Used,
    aligned: ForAlignment | None,
    spread: Spread | None,
) -> SerializerResult:
    """Add how the copy's use differs from the original's."""
    actual, result = result.used, result._replace(used=None)
    if actual and (expected.is_cut_short or actual.is_cut_short):
        remark = f"only the first {MOST_ITEMS:,} items of the iterator from use= were compared"
        result = result._replace(remarks=(*result.remarks, remark))
    if actual is None:
        return result
    if actual.result is None:
        return raised(original, result, actual)
    if expected.returned_no_value != actual.returned_no_value:
        who = "original" if expected.returned_no_value else "copy"
        message = f"returned None, or its argument, only for the {who}"
        return result.failing("use", result_place(original), message)
    options = original.options
    # A difference that was there before the use has been reported.
    noted = (note for note in result.notes if note.topic in ("cache", "dropped", "bookkeeping"))
    before = {each._detail.steps for each in (*result.findings, *noted)}

    def unless_reported(difference: Difference) -> Difference:
        return difference.as_equal() if difference.place.steps() in before else difference

    rules = original.rules._replace(
        tolerance=Tolerance(options.rtol, options.atol),
        judge=unless_reported,
        acceptance=original.acceptance(codec, "use"),
    )
    found = _differences(original, expected, actual, rules)
    failing = [each for each in found.kept if not each.topic]
    is_rounding = failing and result.may_be_repeated_here and all(e.rounding for e in failing)
    if is_rounding and aligned and _is_due_to_alignment(original, expected, actual, aligned, rules):
        note = Differences(original.acceptance(codec, "mismatch"))
        note.add(Difference(failing[0].place, _DUE_TO_ALIGNMENT).as_note("layout"))
        result, found = result.differing("mismatch", note, options.strict), found.only_notes()
    advice = ""
    if failing and spread and spread.explains(found.most_units):
        result = result._replace(remarks=(*result.remarks, _WITHIN_THE_SPREAD))
        found = found.only_notes()
    elif failing and spread and spread.is_seen():
        advice = _NOT_REPEATABLE
    strict = options.strict if expected.returned_no_value else ()
    return result.differing("use", found, strict, lambda _: advice)


def _differences(original: Original, expected: Used, actual: Used, rules: Rules) -> Differences:
    of_result = rules
    if not expected.returned_no_value:
        of_result = rules._replace(start=result_place(original), ignore=Ignore(rules.ignore.names))
    assert isinstance(expected.result, Recording)
    assert actual.result is not None
    found = compare(expected.result, actual.result, of_result)
    rules.ignore.used |= of_result.ignore.used
    is_accepted = rules.acceptance or (lambda _: None)
    # After any other difference, the gradients would only repeat it.
    if all(each.topic or each.rounding or is_accepted(each) for each in found.kept):
        for each in _gradient_differences(original, expected, actual, rules):
            found.add(each)
    return found


def _is_due_to_alignment(
    original: Original, expected: Used, actual: Used, aligned: ForAlignment, rules: Rules
) -> bool:
    """Say whether a copy with this result gives the original's, once it is aligned alike."""

    def are_equal(mine: Used, theirs: Used | None) -> bool:
        if mine.result is None or theirs is None or theirs.result is None:
            return False
        if not isinstance(mine.result, Recording):  # it was let go of, with its autograd graph
            return _are_identical(mine, theirs)
        return None not in _differences(original, mine, theirs, rules).counts

    is_like_that_copy = are_equal(aligned.used_as_loaded, actual)
    return is_like_that_copy and are_equal(expected, aligned.used_when_aligned)


def _are_identical(mine: Used, theirs: Used) -> bool:
    shared = mine.gradients.keys() & theirs.gradients.keys()
    pairs = [(mine.gradients[steps], theirs.gradients[steps]) for steps in shared]
    return bool(mine.gradients) == bool(theirs.gradients) and all(
        left and right and left.is_identical(right)
        for left, right in [(mine.result, theirs.result), *pairs]
    )


def _gradient_differences(
    original: Original, expected: Used, actual: Used, rules: Rules
) -> Iterator[Difference]:
    nothing = original.recorder.record(None)
    both = expected.gradients and actual.gradients
    for steps in expected.gradients | actual.gradients:
        # A tensor with autograd history comes back as a leaf, and only then has a gradient.
        if both and not (steps in expected.gradients and steps in actual.gradients):
            continue
        mine, theirs = (side.gradients.get(steps, nothing) for side in (expected, actual))
        assert isinstance(mine, Recording)
        if not (mine.is_identical(theirs) or rules.ignore.covers_path((*steps, ".grad"))):
            start = original.place_at(steps).part(Label("grad"))
            for each in compare(mine, theirs, rules._replace(start=start)).kept:
                if not each.topic:
                    yield each._replace(message=f"{each.message}, in what use() added")


def with_drops_that_matter(result: SerializerResult) -> SerializerResult:
    """Make findings of the notes on dropped state, if the copy doesn't work without it.

    A part's mode counts too, unless another loss could explain the results.
    """
    if all(finding.kind != "use" or finding._detail.rounding for finding in result.findings):
        return result
    is_explained = any(finding.kind == "mismatch" for finding in result.findings)
    topics = ("dropped",) if is_explained else ("dropped", "bookkeeping")
    dropped = [replace(note, topic=None) for note in result.notes if note.topic in topics]
    notes = tuple(note for note in result.notes if note.topic not in topics)
    return result._replace(findings=(*dropped, *result.findings), notes=notes)
