"""Hold each copy's `use` to what the original's did."""

from dataclasses import replace

from .._compare.differ import compare
from .._compare.differences import Difference, Differences, Rules
from .._ignore import Ignore
from .._snapshot.elements import Tolerance
from .._snapshot.model import Recording
from .._snapshot.parts import Label
from .._snapshot.places import Place
from .._use.calls import Used
from .original import Original
from .result import Results, SerializerResult


def result_place(original: Original) -> Place:
    return Place("use(obj)", trail=((), "()"), owner=(type(original.obj), "use()"))


def raised(original: Original, result: SerializerResult, used: Used) -> SerializerResult:
    root = original.search.root().place
    return result.failing("use", root, f"use() on the copy raised {used.text}", used.error)


def judge_all(original: Original, results: Results) -> Results:
    """Use the original, and hold each copy's use to that."""
    __tracebackhide__ = True
    assert original.call is not None
    expected = original.call.on_original(original.obj)
    return {name: _judge(original, result, expected) for name, result in results.items()}


def _judge(original: Original, result: SerializerResult, expected: Used) -> SerializerResult:
    """Add how the copy's use differs from the original's."""
    actual, result = result.used, replace(result, used=None)
    if actual is None:
        return result
    if actual.result is None:
        return raised(original, result, actual)
    if expected.is_the_object != actual.is_the_object:
        who = "original" if expected.is_the_object else "copy"
        message = f"returned None, or its argument, only for the {who}"
        return result.failing("use", result_place(original), message)
    options = original.options
    # A difference that was there before the use has been reported.
    before = {found.path for found in result.findings}
    before.update(note.path for note in result.notes if note.topic in ("cache", "dropped"))

    def unless_reported(difference: Difference) -> Difference:
        is_old = difference.place.path in before
        return difference.as_equal() if is_old else difference

    rules = replace(
        original.rules, tolerance=Tolerance(options.rtol, options.atol), judge=unless_reported
    )
    of_result = rules
    if not expected.is_the_object:
        of_result = replace(rules, start=result_place(original), ignore=Ignore(rules.ignore.names))
    assert isinstance(expected.result, Recording)
    found = compare(expected.result, actual.result, of_result)
    rules.ignore.used |= of_result.ignore.used
    judged = result.differing("use", found, options.strict if expected.is_the_object else ())
    if None in found.counts and not all(each.rounding for each in found.kept if not each.topic):
        return judged  # the gradients would only repeat that

    return judged.differing("use", _gradient_differences(original, expected, actual, rules))


def _gradient_differences(
    original: Original, expected: Used, actual: Used, rules: Rules
) -> Differences:
    found, nothing = Differences(), original.recorder.record(None)
    both = expected.gradients and actual.gradients
    for steps in expected.gradients | actual.gradients:
        # A tensor with autograd history comes back as a leaf, and only then has a gradient.
        if both and not (steps in expected.gradients and steps in actual.gradients):
            continue
        mine, theirs = (side.gradients.get(steps, nothing) for side in (expected, actual))
        assert isinstance(mine, Recording)
        if not (mine.is_identical(theirs) or rules.ignore.covers_path((*steps, ".grad"))):
            start = original.place_at(steps).part(Label("grad"))
            for each in compare(mine, theirs, replace(rules, start=start)).kept:
                found.add(each._replace(message=f"{each.message}, in what use() added"))
    return found


def with_drops_that_matter(result: SerializerResult) -> SerializerResult:
    """Make findings of the notes on dropped state, if the copy doesn't work without it."""
    if all(finding.kind != "use" or finding._detail.rounding for finding in result.findings):
        return result
    dropped = [replace(note, topic=None) for note in result.notes if note.topic == "dropped"]
    notes = tuple(note for note in result.notes if note.topic != "dropped")
    return replace(result, findings=(*dropped, *result.findings), notes=notes)
