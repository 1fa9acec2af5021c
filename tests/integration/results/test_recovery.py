"""A sweep loses no result and hides no failure."""

import shutil
import subprocess

import pytest
from PIL import Image

import harness
from harness import HarnessError
from harness.experiments.options import SweepOptions
from harness.experiments.planning import resolve_systems


@pytest.mark.parametrize("worse_is_first", [False, True])
def test_sweeps_with_other_settings_keep_their_rows(workspace_root, sweep, worse_is_first):
    sweeps = [{"trials": 3}, {"trials": 4, "settings": {"noise": 50}}]
    for options in sweeps[::-1] if worse_is_first else sweeps:
        rows = sweep(**options).set_index("trials")
    assert rows.system[3] == "counting" and rows.system[4].startswith("counting@")
    assert rows.val_f1[3] > rows.val_f1[4]
    assert f"{rows.system[4]} (noise=50.0)" in (workspace_root / "leaderboard.md").read_text()
    default = harness.submit("toy", workspace_root / "default.csv", workspace=workspace_root)
    worse = harness.submit(
        "toy", workspace_root / "worse.csv", system=rows.system[4], workspace=workspace_root
    )
    assert default["val_score"] >= rows.val_f1[3] and worse["model"] != default["model"]
    difference = harness.compare("toy", *rows.system[[3, 4]], workspace=workspace_root)[
        "difference"
    ]
    assert difference == pytest.approx(rows.test_f1[3] - rows.test_f1[4])


def test_failed_system_sets_the_exit_status(workspace_root, in_process_cli):
    arguments = [
        "sweep",
        "--task",
        "toy",
        "--arch",
        "counting",
        "--arch",
        "majority",
        "--trials",
        1,
    ]
    rows = in_process_cli.json(
        *arguments, "--set", "fault=memory", "--workers", 1, cwd=workspace_root, code=1
    )
    majority, counting = rows
    assert (majority["system"], majority["error"], majority["rank"]) == ("majority", None, 1)
    assert counting["system"] == "counting" and "no room" in counting["error"]


@pytest.mark.parametrize("name", ["model.safetensors", "model.json"])
def test_corrupt_model_is_trained_again(swept, sweep, name):
    expected = harness.load("toy", workspace=swept).probabilities(["lovely tea"])
    for path in swept.glob(f".harness/tasks/toy/models/*/*/{name}"):
        path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(HarnessError, match=rf"(?s){name}.*repeat the command"):
        harness.load("toy", workspace=swept)
    sweep(arch=["counting", "majority"], trials=12, seeds=3, workspace=swept)
    assert (harness.load("toy", workspace=swept).probabilities(["lovely tea"]) == expected).all()


def test_two_clones_merge_without_a_conflict_in_a_record(workspace_root, sweep, tmp_path):
    def run_git(directory, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        command = ["git", *identity, "-C", directory, *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout

    run_git(workspace_root, "init")
    run_git(workspace_root, "commit", "--allow-empty", "-m", "Start")
    clone = shutil.copytree(workspace_root, tmp_path / "clone")
    for workspace in (workspace_root, clone):
        expected = sweep(workspace=workspace).test_f1.item()
        run_git(workspace, "add", "results", "leaderboard.md")
        run_git(workspace, "commit", "-m", "Sweep")
    run_git(workspace_root, "pull", "--no-rebase", clone)
    assert len(list(workspace_root.glob("results/toy/*.record.json"))) == 2
    assert ".json" not in run_git(workspace_root, "diff", "--name-only", "--diff-filter=U")
    assert harness.leaderboard(workspace=workspace_root).test_f1.item() == expected


def test_merge_conflict_error_names_the_file_and_the_fix(swept):
    path = swept / "results" / "toy" / "task.json"
    path.write_text(f"<<<<<<< HEAD\n{path.read_text()}=======\n>>>>>>> theirs\n")
    with pytest.raises(HarnessError, match=r"task\.json has an unresolved merge conflict.*--ours"):
        harness.leaderboard(workspace=swept)


def test_hand_written_leaderboard_is_not_overwritten(workspace_root, sweep):
    (workspace_root / "leaderboard.md").write_text("# My notes")
    for command in (sweep, lambda: harness.leaderboard(workspace=workspace_root)):
        with pytest.raises(HarnessError, match=r"Refusing to overwrite .*leaderboard\.md"):
            command()
    assert (workspace_root / "leaderboard.md").read_text() == "# My notes"
    assert harness.runs("toy", workspace=workspace_root).empty


def test_image_with_the_name_of_a_plot_is_not_deleted(swept):
    Image.new("RGB", (1, 1)).save(swept / "results" / "toy" / "curves.png")
    with pytest.raises(HarnessError, match=r"Refusing to overwrite .*curves\.png"):
        harness.leaderboard(workspace=swept)


@pytest.mark.parametrize(("settings", "expected"), [({}, 3), ({"embedding_dim": 7}, 7)])
def test_learnt_embeddings_match_the_dimension_of_the_vectors(workspace_root, settings, expected):
    (workspace_root / "vectors.txt").write_text("tea 1 2 3\n")
    workspace = harness.Workspace(workspace_root)
    options = SweepOptions(arch="bilstm", embeddings=["learnt", "vectors.txt"], settings=settings)
    configs = resolve_systems(["toy"], options, workspace)[0].search_configs
    assert [config.initial_config.get("embedding_dim") for config in configs.values()] == [
        expected,
        None,
    ]
