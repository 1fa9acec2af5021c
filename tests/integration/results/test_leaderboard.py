import json
import shlex
import shutil

import pytest

import harness
from harness import HarnessError
from harness.results.store import ResultStore


@pytest.mark.all_outputs
def test_markup_in_a_name_is_escaped_in_the_terminal_and_in_plots(swept, in_process_cli):
    harness.submit("toy", swept / "submission.csv", workspace=swept)
    name = "[bold]=a|b `c` <script>x</script> [y](z) 50% & $_^{#} ~\\ *d*[/] $\\frac$ \x1b[2J"
    harness.score("toy", swept / "submission.csv", name=name, workspace=swept)
    assert name.replace("\x1b", "\\x1b") in in_process_cli("leaderboard", cwd=swept).stdout


def test_records_hold_no_text_and_the_page_is_checked_from_them_alone(
    swept, tmp_path, in_process_cli
):
    clone = tmp_path / "clone"
    shutil.copytree(swept / "results", clone / "results")
    shutil.copy(swept / "leaderboard.md", clone)
    assert not [path for path in clone.rglob("*.json") if "lovely" in path.read_text()]
    harness.leaderboard(check=True, workspace=clone)

    next(clone.rglob("majority*")).unlink()
    assert (
        "leaderboard.md, results/toy/README.md, results/toy/scores.png"
        in in_process_cli("leaderboard", "--check", cwd=clone, code=2).stderr
    )


def test_in_a_fresh_clone_rows_survive_and_the_page_s_command_retrains_a_model(
    swept, sweep, in_process_cli
):
    for directory in (".harness", "mlflow"):
        shutil.rmtree(swept / directory)
    before = harness.leaderboard(workspace=swept)
    with pytest.raises(HarnessError, match="This trains it again"):
        harness.load("toy", workspace=swept)

    page = (swept / "results/toy/README.md").read_text()
    command = next(
        line for line in page.splitlines() if line.startswith("harness sweep --task toy --arch c")
    )
    assert (
        "stays with an earlier sweep (12 trials"
        in in_process_cli(*shlex.split(command)[1:], cwd=swept).stderr
    )
    assert harness.leaderboard(workspace=swept).equals(before)
    retrained = [json.loads(path.read_text()) for path in swept.glob("results/toy/counting*")]
    assert len(retrained) == 2 and retrained[0]["test"] == retrained[1]["test"]
    assert harness.load("toy", workspace=swept).predict(["lovely"]).label[0] == "good"

    rows = sweep(trials=2, replace=True, workspace=swept)
    assert dict(zip(rows.system, rows.trials, strict=True)) == {"counting": 2, "majority": 1}


@pytest.mark.parametrize("first_options", [{}, {"search": False, "trials": None}])
def test_models_that_retrain_differently_do_not_inherit_a_score(
    workspace_root, sweep, monkeypatch, first_options
):
    sweep(**first_options)
    [published] = ResultStore(harness.Workspace(workspace_root), "toy").read_records()
    shutil.rmtree(workspace_root / ".harness")
    monkeypatch.setenv("OTHER_HARDWARE", "7")
    sweep(search=False, trials=None, settings=published.config)

    records = ResultStore(harness.Workspace(workspace_root), "toy").read_records()
    [retrained] = [record for record in records if record != published]
    assert (
        len(records) == 2
        and retrained.finalist == published.finalist
        and retrained.test != published.test
    )
    submission = harness.submit("toy", workspace_root / "out.csv", workspace=workspace_root)
    assert (
        harness.score("toy", workspace_root / "out.csv", workspace=workspace_root)["macro_f1"]
        == submission["test_f1"]
    )


def test_a_newer_record_or_model_is_refused_by_name(swept):
    for pattern, command in {
        ".harness/**/model.json": lambda: harness.load("toy", workspace=swept),
        "results/*/*.record.json": lambda: harness.leaderboard(workspace=swept),
    }.items():
        for path in swept.glob(pattern):
            path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
        with pytest.raises(HarnessError, match=r"\.json has format 99"):
            command()
