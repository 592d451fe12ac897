"""A profile is right, or says that it is not whole, whatever the program does to its process."""

import pytest

from tests.profile.runs import HERE

SOURCE = HERE / "disturbed.hip"


@pytest.mark.parametrize(
    "command",
    [
        "run --clock model",
        "profile -o OUT",
        "profile -o OUT --clock model",
        "check",
        "compare --gpu gfx1151 --gpu gfx1151",
    ],
)
def test_the_program_has_its_descriptors_to_itself(softwave_cli, tmp_path, command):
    words = [tmp_path if word == "OUT" else word for word in command.split()]
    result = softwave_cli(*words, SOURCE.name, "closes", cwd=HERE)
    assert set(result.stdout.splitlines()) == {"0 descriptors, 0 bytes"}
    assert ("2 dispatches" in result.stderr) == (words[0] in ("profile", "compare"))


def test_an_exit_without_handlers_loses_no_call(profile):
    names = [call["name"] for call in profile(SOURCE, "exits").record["calls"]]
    assert names.count("hipMemsetAsync") == 3


def test_a_journal_that_was_cut_short_is_told(profile, softwave_cli):
    run = profile(SOURCE, "overflows", check=False)
    assert (run.process.returncode, run.record["exit_status"]) == (2, 0)
    assert not run.record["complete"]
    assert 0 < len(run.record["dispatches"]) < 3001
    for text in (run.process.stderr, (run.folder / "report.html").read_text()):
        assert "incomplete: the program could not write" in text and "File too large" in text
    gate = softwave_cli("diff", "--fail-above=5", run.folder, run.folder, check=False)
    assert (gate.returncode, "incomplete" in gate.stderr) == (2, True)


@pytest.mark.compiler
def test_a_journal_that_could_not_be_begun_is_told(softwave_cli, tmp_path):
    softwave_cli("cc", SOURCE, "-o", tmp_path / "a")
    softwave_cli("profile", "./a", "exits", cwd=tmp_path)  # fills the cache
    script = "ulimit -f 0; exec ./a exits"
    result = softwave_cli("profile", "sh", "-c", script, cwd=tmp_path, check=False)
    assert (result.returncode, "This profile is incomplete" in result.stderr) == (2, True)


@pytest.mark.parametrize("gpu", ["gfx1151", "gfx1201", "gfx942"])
def test_polls_are_counted_alike_on_any_number_of_threads(profile, gpu):
    """In order, each workgroup finds its turn at the first look."""
    run = profile(SOURCE, "polls", gpu=gpu, options=("--threads", "5"))
    for kernel in ("relay<false>", "relay<true>"):
        assert run.counters(kernel)["vmem_loads"] <= run.counters(kernel)["workgroups"]
    assert "reuse" not in run.advice("reread")


def test_advice_bears_counters_whose_mean_rounds_to_zero(profile):
    assert profile(SOURCE, "seldom").record["profiles"][-1]["mixed"]
