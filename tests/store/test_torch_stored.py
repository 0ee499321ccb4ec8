import pytest
from support import suite


@pytest.mark.slow
def test_unseeded_weights_pass_and_scrambled_ones_do_not(
    pytester, run_plain, run_here, monkeypatch
):
    pytester.makepyfile(test_it=suite("stored_model"))
    run_plain("--roundtrip-store=v1").assert_outcomes(passed=1)
    assert len(list(pytester.path.glob("__pickles__/model/v1/*/use.json"))) == 2
    run_plain("--roundtrip-new-process").assert_outcomes(passed=1)
    monkeypatch.setenv("SCRAMBLE", "1")
    run_here().stdout.fnmatch_lines(
        [
            "E *mismatch  pickle5, torch_save  obj.bias: values: *neither the recorded*",
            "E *use  *use(obj): *600 of 600 elements differ*",
        ]
    )
    monkeypatch.setenv("WIDTH", "3")
    run_here().stdout.fnmatch_lines(["E *obj.weight: shape: *(3, 2) became (600, 2)*"])
