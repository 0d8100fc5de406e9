import json

import pytest

from ruhroh_assets.economy.session import Outcome
from ruhroh_assets.economy.verifier import Commands


def test_every_command_judges_the_reply_without_a_shell(tmp_path):
    verify = Commands("grep -q good", ["echo", "$HOME; *"], "cat reply", cwd=tmp_path,
                      apply=(tmp_path / "reply").write_text)  # fmt: skip
    assert [outcome.passed for outcome in verify("good")] == [True] * 4
    assert verify("$(bad)")[1:] == [
        Outcome("grep -q good", False),
        Outcome("echo '$HOME; *'", True, "$HOME; *\n"),
        Outcome("cat reply", True, "$(bad)"),
    ]


def test_output_has_no_key_of_ours_and_no_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "stand-in")
    keys, path = Commands("printenv OPENAI_API_KEY", "realpath a.py", cwd=tmp_path)("")
    assert (keys.output, path.output) == ("", "a.py\n")


def test_a_hang_a_flood_and_a_rejected_reply_are_outcomes():
    (hung,) = Commands("sleep 60", timeout_seconds=0.05)("")
    assert not hung.passed and "stopped after 0.05 s" in hung.output
    (flood,) = Commands("seq 200000")("")
    assert len(flood.output) < 201_000 and flood.output.endswith("\n200000\n")
    (rejected,) = Commands("true", apply=json.loads)("prose")
    assert (rejected.check, rejected.passed) == ("apply", False)


@pytest.mark.parametrize(
    ("commands", "cause"),
    [((), "at least one"), (("true && false",), "needs a shell"), (("./absent",), "not found")],
)
def test_a_verifier_that_can_not_run_is_refused_before_any_call(commands, cause):
    with pytest.raises(ValueError, match=cause):
        Commands(*commands)
