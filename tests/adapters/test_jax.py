"""In a process of its own, since JAX's threads would be in the way of the other tests' forks."""

from support import suite


def test_a_child_does_not_wait_for_the_threads_of_jax(pytester, run_plain):
    pytester.makepyfile(suite("jax_arrays"))
    result = run_plain()
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["*deepcopy ran*"])
