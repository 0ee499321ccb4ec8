"""The examples in the README and in docs/ run as users would run them."""

import re
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")
ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_every_example_passes(pytester, run_plain):
    blocks = {
        f"test_{page.stem.replace('-', '_')}_{number}": code
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        for number, code in enumerate(
            re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
        )
    }
    pytester.makepyfile(**blocks)
    result = run_plain("--roundtrip-store=v1", "-W", "default")
    assert result.ret == pytest.ExitCode.OK
    assert result.parseoutcomes()["passed"] >= len(blocks) > 10


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_the_unsafe_ways_to_save_fail_as_the_manual_shows(pytester, run_plain):
    page = (ROOT / "docs/restarts.md").read_text("utf-8")
    recipes = re.findall(r"```python\n(.*?)```\s*```text\n([^\n]*)", page, re.S)
    unsafe = {f"test_{n}": re.sub(r".*# safe\n", "", code) for n, (code, _) in enumerate(recipes)}
    pytester.makepyfile(**unsafe)
    result = run_plain("-W", "default")
    result.assert_outcomes(failed=5)
    # How many writes a save takes depends on the library's release.
    result.stdout.fnmatch_lines([f"E *{re.sub(r'[0-9]+ of [0-9]+', '*', s)}" for _, s in recipes])
