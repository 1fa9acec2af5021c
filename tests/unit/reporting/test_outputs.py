"""The files and exports of a workspace that holds only records."""

import json

import pytest
from click.testing import CliRunner
from PIL import Image

import harness
from harness import HarnessError, Workspace
from harness.cli.results import leaderboard as leaderboard_command
from harness.reporting import plots
from harness.results.store import ResultStore


@pytest.fixture
def root(tmp_path, compared_leaderboard, build_record):
    """A workspace with the tasks T, which compares embeddings, and U, which has no plots."""
    records = {"T": compared_leaderboard.records, "U": [build_record("x", trials=1, test=None)]}
    for name, task_records in records.items():
        store = ResultStore(Workspace(tmp_path), name)
        store.save_task_metadata(compared_leaderboard.task.model_copy(update={"name": name}))
        for record in task_records:
            store.save_record(record)
    return tmp_path


def run_leaderboard_command(root, *arguments):
    return CliRunner().invoke(leaderboard_command, ["--workspace", str(root), *arguments])


@pytest.mark.parametrize("name", ["results/T/README.md", "results/embeddings.png"])
def test_check_reports_a_missing_file(root, name):
    harness.leaderboard(workspace=root)
    (root / name).unlink()
    with pytest.raises(HarnessError, match=f"results/: {name}. Run"):
        harness.leaderboard(check=True, workspace=root)


def test_new_drawing_version_makes_plots_stale(root, monkeypatch):
    harness.leaderboard(workspace=root)
    monkeypatch.setattr(plots, "DRAWING_VERSION", plots.DRAWING_VERSION + 1)
    with pytest.raises(HarnessError, match=r"results/: results/embeddings.png, results/T/scores"):
        harness.leaderboard(check=True, workspace=root)


def test_hand_written_task_page_is_not_overwritten(root):
    (root / "results/T/README.md").write_text("# My notes")
    with pytest.raises(HarnessError, match=r"Refusing to overwrite .*README\.md"):
        harness.leaderboard(workspace=root)
    assert (root / "results/T/README.md").read_text() == "# My notes"


def test_foreign_image_is_not_replaced_by_the_forest_plot(root):
    Image.new("RGB", (1, 1)).save(root / "results/embeddings.png")
    with pytest.raises(HarnessError, match=r"Refusing to overwrite .*embeddings\.png"):
        harness.leaderboard(workspace=root)


def test_page_and_forest_plot_are_deleted_with_their_records(root):
    harness.leaderboard(workspace=root)
    paths = [root / "results/T/README.md", root / "results/embeddings.png"]
    assert all(path.exists() for path in paths)
    for path in root.glob("results/T/*.record.json"):
        path.unlink()
    harness.leaderboard(workspace=root)
    assert not any(path.exists() for path in paths)


def test_pdf_export_replaces_only_its_own_files(root):
    paths = harness.export_plots(root / "figures", workspace=root)
    assert [path.name for path in paths] == ["embeddings.pdf", "T-scores.pdf", "T-search.pdf"]
    assert all(path.read_bytes().startswith(b"%PDF") for path in paths)
    paths[1].write_bytes(b"%PDF of the user")
    with pytest.raises(HarnessError, match=r"Refusing to overwrite [^,]*T-scores\.pdf, which"):
        harness.export_plots(root / "figures", workspace=root)


@pytest.mark.parametrize("options", [[], ["--json"], ["--format", "csv"], ["--format", "latex"]])
def test_task_option_filters_the_output_and_not_the_page(root, options):
    output = run_leaderboard_command(root, "--task", "U", *options).stdout
    assert "0.75" in output and "cnn/glove" not in output
    assert "cnn/glove" in (root / "leaderboard.md").read_text(encoding="utf-8")


def test_pdf_export_lists_its_files_as_json(root):
    result = run_leaderboard_command(
        root, "--format", "pdf", "--out", str(root / "figures"), "--json"
    )
    assert str(root / "figures/embeddings.pdf") in json.loads(result.stdout)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--task", "t"], "Did you mean 'T'?"),
        (["--format", "latex", "--columns", "cv_score,test_acuracy"], "mean 'test_accuracy'?"),
        (["--columns", "cv_score"], "--columns requires --format latex"),
        (["--format", "pdf"], "--format pdf and --out require each other"),
    ],
)
def test_invalid_options_are_explained(root, arguments, expected):
    result = run_leaderboard_command(root, *arguments)
    assert result.exit_code == 2
    assert expected in result.output
