"""The examples in the README and in docs/ run as users would run them."""

import re
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")
ROOT = Path(__file__).parents[1]
KILLS = ROOT / "docs/restarts.md"
pytestmark = pytest.mark.slow


def examples(*pages):
    return {
        f"test_{page.stem.replace('-', '_')}_{number}": code
        for page in pages
        for number, code in enumerate(
            re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
        )
    }


def test_every_example_passes(pytester, run_plain):
    blocks = examples(ROOT / "README.md", *{*ROOT.glob("docs/*.md")} - {KILLS})
    pytester.makepyfile(**blocks)
    result = run_plain("--roundtrip-store=v1", "-W", "default")
    assert result.ret == pytest.ExitCode.OK
    assert result.parseoutcomes()["passed"] >= len(blocks) > 10


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_each_way_to_save_passes_and_fails_as_the_manual_shows(pytester, run_plain):
    """They share one run of pytest, and so its warm processes."""
    safe = examples(KILLS)
    unsafe = {f"{name}_unsafe": re.sub(r".*# safe\n", "", code) for name, code in safe.items()}
    pytester.makepyfile(**safe, **unsafe)
    result = run_plain("-W", "default", "-rp")
    result.assert_outcomes(passed=5, failed=5)
    result.stdout.no_fnmatch_line("PASSED *_unsafe.py*")
    shown = re.findall(r"```python\n.*?```\s*```text\n([^\n]*)", KILLS.read_text("utf-8"), re.S)
    # How many writes a save takes depends on the library's release.
    result.stdout.fnmatch_lines([f"E *{re.sub(r'[0-9]+ of [0-9]+', '*', line)}" for line in shown])
