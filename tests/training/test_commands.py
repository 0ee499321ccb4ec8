"""A script is run as `python` would run it, from the command that its user already has."""

import sys
from pathlib import Path

import pytest

from pytest_roundtrip import OptionError, RoundtripError, assert_restarts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")

SCRIPT = """
import argparse, os, pickle, sys
from beside import STEPS

assert __name__ == "__main__"
parser = argparse.ArgumentParser()
parser.add_argument("--out", default=".")
parser.add_argument("--resume", nargs="?", const="last.pkl")
parser.add_argument("--format", default="{x}")
parser.add_argument("--unsafe", action="store_true")
args = parser.parse_args()
assert args.format == os.environ.get("FORMAT", "{x}")
done, total = 0, 0.5
if args.resume:
    with open(os.path.join(args.out, args.resume), "rb") as file:
        done, total = pickle.load(file)
for step in range(done, STEPS):
    total += step
    path = os.path.join(args.out, "last.pkl")
    with open(name := path if args.unsafe else path + "~", "wb") as file:
        pickle.dump((step + 1, total), file)
    os.replace(name, path)
sys.exit(0)
"""


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    (project := tmp_path / "my project").mkdir()
    (project / "train.py").write_bytes(b"\xef\xbb\xbf" + SCRIPT.replace("\n", "\r\n").encode())
    (project / "beside.py").write_text("STEPS = 3")
    monkeypatch.chdir(project)


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("train.py --out={folder} --format={x}", {"resume": "--resume"}),
        ("FORMAT=a python -m train --out {folder} --format a", {"resume": "--resume"}),
        ([Path("train.py"), "--out", "{folder}"], {"resume": ["--resume"]}),
        ("train.py", {"cwd": "{folder}", "resume": "--resume"}),
        ("train.py --out {folder}", {"resume": "--resume {checkpoint}", "checkpoints": "*.pkl"}),
    ],
)
def test_each_way_to_give_a_command(command, options):
    assert_restarts(command, **options)
    assert not list(Path().glob("*.pkl"))


@pytest.mark.parametrize(
    ("arguments", "resume", "words"),
    [
        ("--unsafe", "--resume", "a restart raises if it is killed while writing last.pkl"),
        ("", None, ", it starts again"),
        ("", "--resume missing.pkl", "FileNotFoundError"),
        ("", "--resmue", "unrecognized arguments: --resmue"),
    ],
)
def test_a_failure_names_the_script(arguments, resume, words):
    with pytest.raises(RoundtripError, match=r"^train\.py doesn't survive") as caught:
        assert_restarts(f"train.py --out={{folder}} {arguments}", resume=resume)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("train.py --out=runs", {}, r"\{folder\}"),
        ("missing.py {folder}", {}, r"missing\.py"),
        ("torchrun train.py {folder}", {}, "ranks="),
        ("train.py --out='{folder}", {}, "quot"),
        ("train.py {folder}", {"resume": "--resume={checkpoint}"}, "needs checkpoints="),
        ("train.py {folder} --resume={checkpoint}", {"checkpoints": "*"}, "move that option"),
        ("", {"cwd": "{folder}"}, "script"),
        (7, {}, "7"),
    ],
)
def test_bad_input_says_what_to_change(command, options, message):
    with pytest.raises(OptionError, match=message):
        assert_restarts(command, **options)


def test_a_usage_error_is_the_tests_own():
    with pytest.raises(RuntimeError, match=r"(?s)status 2.*unrecognized arguments: --steps"):
        assert_restarts("train.py --out={folder} --steps=2")
