import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support import suite


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_the_other_interpreter_finds_test_modules_and_conftest(pytester, run, mode):
    pytester.makepyfile(
        **{
            "suite/conftest": suite("registering_conftest"),
            "suite/deep/test_keys": """
                class Key:
                    def __init__(self, name):
                        self.name, self.hashed = name, hash(name)

                def test_healthy(roundtrip, handle):
                    roundtrip([handle, Key("k")], use=lambda pair: pair[1].name)

                def test_stale(roundtrip):
                    roundtrip(Key("k"), use=lambda key: key.hashed == hash("k"))
            """,
        }
    )
    result = run(
        "--roundtrip-new-process",
        "suite",
        f"--import-mode={mode}",
        "--roundtrip-serializers=default,mine",
    )
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["*use  pickle0-5, dill, cloudpickle, mine*True became False (in a new process)"]
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("args", "ending"),
    [
        ([], signal.SIGINT),
        (["--roundtrip-new-process"], signal.SIGINT),
        (["--roundtrip-new-process", "-n", "2"], signal.SIGINT),
        (["--roundtrip-new-process"], signal.SIGTERM),
        pytest.param([], signal.SIGKILL, marks=pytest.mark.skipif("sys.platform != 'linux'")),
    ],
)
def test_an_interrupt_stops_pytest_and_leaves_no_process(pytester, args, ending):
    pytester.makepyfile(suite("hangs"))
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", *args],
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert eventually((pytester.path / "hanging").exists)
            children = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, ending)
            assert process.wait(30) != 0
        finally:
            process.kill()
    assert children
    assert eventually(lambda: not any(map(is_running, children)))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize(
    "call", ["assert_roundtrip(Plain(), protocols=5, new_process=True)", "assert_restarts(train)"]
)
def test_a_check_during_an_import_starts_no_chain_of_interpreters(pytester, call):
    pytester.makepyfile(
        eager=f"""
        import pathlib, pytest_roundtrip

        class Plain:
            pass

        def train(folder):
            (folder / "model").write_text("done")

        with pathlib.Path(__file__).with_name("imports").open("a") as imports:
            imports.write(".")
            if imports.tell() < 20:  # so that this test ends, even if the guard is broken
                imports.flush()
                pytest_roundtrip.{call}
        """
    )
    result = pytester.run(sys.executable, "-c", "import eager", timeout=100)
    assert result.ret == 1
    assert "eager makes a check as it is imported" in result.stderr.str()
    assert len((pytester.path / "imports").read_text()) < 20
