import re
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import harness
from harness import HarnessError
from harness.cli.display import print_leaderboards
from harness.cli.sweeps import sweep as sweep_command
from harness.datasets.folds import make_folds
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.experiments.options import SweepOptions
from harness.experiments.planning import resolve_systems
from harness.reporting.commands import build_retrain_commands
from harness.results.leaderboard import read_leaderboard
from harness.results.statistics import adjust_p_values_holm

HEADER = ("text", "label")
NEW_ROWS = [("splendid biscuit", "good"), ("dreadful biscuit", "bad")]


def load_toy_task(root):
    return load_task(TaskFile.from_name("toy", harness.Workspace(root)))


def read_toy_leaderboard(root):
    return read_leaderboard(harness.Workspace(root), "toy")


def build_search_configs(root, **options):
    options = SweepOptions(**{"arch": "counting"} | options)
    return resolve_systems(["toy"], options, harness.Workspace(root))[0].search_configs


@pytest.fixture(scope="module")
def swept_variants(new_workspace, write_table):
    root = new_workspace()
    extra = write_table(root / "more.csv", [HEADER, *NEW_ROWS])
    options = {"arch": "counting", "trials": 2, "seeds": 2, "folds": 2, "workers": 1}
    for variant in [
        {},
        {"name": "lowered", "settings": {"case": "lower", "hashtags": "words"}},
        {"ablate": {"noise": [0.01, 30], "numbers": ["keep", "remove"]}},
        {"extra_train": extra},
    ]:
        harness.sweep("toy", **options, **variant, workspace=root)
    return root


@pytest.fixture
def variants_root(swept_variants, tmp_path):
    return shutil.copytree(swept_variants, tmp_path / "variants")


def test_each_variant_has_its_own_row_and_model(swept_variants):
    rows = read_toy_leaderboard(swept_variants).rows
    labels = ["lowered", "noise=0.01", "noise=30", "numbers=keep", "numbers=remove", "extra=more"]
    assert {row.name for row in rows} == {"counting", *(f"counting/{label}" for label in labels)}
    assert len({row.record.finalist for row in rows}) == len(rows)
    assert {row.record.trial_count for row in rows} == {2}


def test_variants_are_compared_with_their_baselines(swept_variants):
    contrasts = list(read_toy_leaderboard(swept_variants).variant_contrasts.values())
    assert {item.row.name: item.baseline.name for item in contrasts} == {
        "counting/extra=more": "counting",
        "counting/lowered": "counting",
        "counting/noise=30": "counting/noise=0.01",
        "counting/numbers=remove": "counting/numbers=keep",
    }
    estimates = [item.estimate for item in contrasts]
    assert [item.p for item in contrasts] == adjust_p_values_holm([item.p for item in estimates])


def test_flat_rows_have_the_paired_difference(variants_root):
    rows = harness.leaderboard(workspace=variants_root).set_index("system")
    row = rows.loc["counting/noise=30"]
    expected = row["cv_score"] - rows.loc[row["baseline"], "cv_score"]
    assert row["variant_difference"] == pytest.approx(expected)
    assert row["variant_low"] < expected < row["variant_high"]


def test_unique_variant_resolves_without_its_system(swept_variants):
    assert read_toy_leaderboard(swept_variants).get_row("lowered").name == "counting/lowered"


def test_shared_variant_name_is_ambiguous_and_takes_no_plain_name(sweep, workspace_root):
    sweep(arch=["counting", "majority"], name="x", trials=1)
    leaderboard = read_toy_leaderboard(workspace_root)
    with pytest.raises(HarnessError, match=r"ambiguous.*counting/x, majority/x"):
        leaderboard.get_row("x")
    with pytest.raises(HarnessError, match="There is no system"):
        leaderboard.get_row("counting")


def test_loaded_model_applies_its_preprocessing(swept_variants):
    def predict(system):
        classifier = harness.load("toy", system, workspace=swept_variants)
        return classifier.probabilities(["awful tea", "#AwfulTea"])

    np.testing.assert_allclose(*predict("lowered"))
    assert not np.allclose(*predict("counting"))


def test_training_folds_and_test_see_preprocessed_texts(workspace_root, sweep, write_table):
    """Only lower-casing lets the model recognize a word that each row capitalizes differently."""
    generator = np.random.default_rng(0)
    for name in ("train", "test"):
        rows = [
            ("".join(generator.choice([c, c.upper()]) for c in word * 4) + f" {name}{tag}", word)
            for word in ("awful", "lovely")
            for tag in map("".join, generator.choice(list("abcdefgh"), (30, 6)))
        ]
        write_table(workspace_root / f"cased-{name}.csv", [HEADER, *rows])
    files = {name: workspace_root / f"cased-{name}.csv" for name in ("train", "test")}
    harness.add_task("cased", **files, text="text", label="label", workspace=workspace_root)
    options = {"search": False, "trials": None, "settings": {"noise": 0.01}, "folds": 2}
    rows = sweep("cased", ablate={"case": ["keep", "lower"]}, **options).set_index("variant")
    scores = rows[["val_score", "cv_score", "test_score"]]
    assert scores.loc["case=lower"].min() == 1
    assert scores.loc["case=keep"].max() < 0.7
    assert rows.loc["case=lower", "variant_verdict"] == "better"


@pytest.mark.parametrize("name", ["lowered", "noise=30", "extra=more"])
def test_retrain_command_reproduces_the_row(swept_variants, workspace_root, monkeypatch, name):
    original = read_toy_leaderboard(swept_variants).get_row(name)
    shutil.copy(swept_variants / "more.csv", workspace_root)
    monkeypatch.chdir(workspace_root)
    [command] = build_retrain_commands(original)
    arguments = [*shlex.split(command)[2:], "--workers", "1"]
    assert CliRunner().invoke(sweep_command, arguments, catch_exceptions=False).exit_code == 0
    [row] = read_toy_leaderboard(workspace_root).rows
    assert (row.name, row.record.model_identity) == (original.name, original.record.model_identity)


def test_reordered_ablation_changes_the_baseline(variants_root):
    options = {"arch": "counting", "trials": 2, "seeds": 2, "folds": 2, "workers": 1}
    rows = harness.sweep("toy", ablate={"noise": [30, 0.01]}, **options, workspace=variants_root)
    baselines = rows.set_index("variant")["baseline"].dropna()
    assert baselines["noise=0.01"] == "counting/noise=30"
    assert "noise=30" not in baselines


def test_ablation_skips_systems_without_the_hyperparameter(workspace_root):
    systems = build_search_configs(workspace_root, arch=["counting", "tfidf"], ablate={"C": [1, 2]})
    assert {system.name: config.initial_config["C"] for system, config in systems.items()} == {
        "tfidf/C=1": 1,
        "tfidf/C=2": 2,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ablate": {"noise": [1, 2]}, "settings": {"noise": 1}}, "--ablate and --set both"),
        ({"ablate": {"dropout": [0.1, 0.2]}}, "applies to none of the selected systems"),
        ({"ablate": {"case": ["keep", "upper"]}}, "case=upper: it must be one of keep, lower"),
        ({"ablate": {"noise": [1, 1.0]}}, "repeats a value"),
        ({"ablate": {"noise": []}}, "lacks a value"),
        ({"name": "a/b"}, "name='a/b'"),
        ({"name": "joint"}, "name='joint'"),
        ({"extra_train": "missing.csv"}, "no file .*missing.csv"),
    ],
)
def test_invalid_variant_is_refused(sweep, options, message):
    with pytest.raises(HarnessError, match=message):
        sweep(**options)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, *NEW_ROWS, ("so so", "average")], r"more\.csv, line 4: the label 'average'"),
        ([("id", "text"), ("1", "so so")], "lacks the task's label column 'label'"),
    ],
)
def test_extra_file_with_invalid_labels_is_refused(workspace_root, write_table, rows, message):
    with pytest.raises(HarnessError, match=message):
        build_search_configs(
            workspace_root, extra_train=write_table(workspace_root / "more.csv", rows)
        )


def test_extra_rows_exclude_every_held_out_text(workspace_root, write_table):
    other_rows = [(f"topic {word} {label}", label) for word in "abcdefgh" for label in "xy"]
    other_file = write_table(workspace_root / "topic.csv", [HEADER, *other_rows])
    harness.add_task("topic", other_file, text="text", label="label", workspace=workspace_root)
    task_file = workspace_root / "tasks" / "toy.toml"
    task_file.write_text('levels = ["toy", "topic"]\n' + task_file.read_text())
    task = load_toy_task(workspace_root)
    other_task = load_task(TaskFile.from_name("topic", harness.Workspace(workspace_root)))
    fold = make_folds(task.train, 5)[0]
    fold_text = task.train.texts[fold.rows[0]].upper()
    held_out = [task.validation.texts[0], task.test.texts[0], other_task.validation.texts[0]]
    rows = [*NEW_ROWS, (fold_text, "good"), *((text.upper(), "good") for text in held_out)]
    extra = write_table(workspace_root / "more.csv", [HEADER, *rows])
    [system] = build_search_configs(workspace_root, extra_train=extra)
    new_texts = [text for text, _ in NEW_ROWS]
    assert system.build_data().train.texts == [*task.train.texts, *new_texts, fold_text]
    assert replace(system, fold=fold).build_data().train.texts[-2:] == new_texts


def test_results_have_no_extra_text_or_absolute_path(sweep, workspace_root, write_table, tmp_path):
    sweep(extra_train=write_table(tmp_path / "outside.csv", [HEADER, *NEW_ROWS]), trials=1)
    [path] = (workspace_root / "results" / "toy").glob("*.record.json")
    assert '["outside.csv"]' in path.read_text()
    assert "biscuit" not in path.read_text()
    assert str(tmp_path) not in path.read_text()


def test_test_set_with_an_extra_text_blocks_scoring_and_submission(variants_root, write_table):
    rows = [HEADER, NEW_ROWS[0], ("awful window", "bad")]
    test_file = write_table(variants_root / "final.csv", rows)
    harness.add_task("toy", test=test_file, update=True, workspace=variants_root)
    scores = harness.leaderboard(workspace=variants_root).set_index("system")["test_score"]
    assert list(scores[scores.isna()].index) == ["counting/extra=more"]
    with pytest.raises(HarnessError, match="a test set now holds the texts of 1"):
        harness.submit(
            "toy", system="extra=more", out=variants_root / "out.csv", workspace=variants_root
        )


def test_refit_uses_the_recorded_extra_rows(variants_root, monkeypatch):
    (variants_root / "more.csv").unlink()
    monkeypatch.setenv("TRAIN_SIZE_LOG", str(log_path := variants_root / "sizes.log"))
    out = variants_root / "out.csv"
    harness.submit("toy", system="extra=more", out=out, refit=True, workspace=variants_root)
    assert log_path.read_text().split() == [str(200 + len(NEW_ROWS))]


def test_cross_validation_in_a_clone_refuses_changed_extra_rows(variants_root, write_table):
    shutil.rmtree(variants_root / ".harness")
    write_table(variants_root / "more.csv", [HEADER, NEW_ROWS[0]])
    with pytest.raises(HarnessError, match="missing or have changed"):
        harness.cross_validate("toy", "extra=more", workspace=variants_root)


def test_output_cannot_overwrite_an_extra_file(variants_root):
    with pytest.raises(HarnessError, match="would overwrite the input file"):
        harness.submit("toy", out=variants_root / "more.csv", workspace=variants_root)


def test_task_page_and_terminal_show_the_paired_differences(swept_variants, capsys):
    print_leaderboards(harness.Workspace(swept_variants))
    page = (swept_variants / "results" / "toy" / "README.md").read_text()
    for text in (page, capsys.readouterr().out):
        assert re.search(
            r"counting/noise=30[ |]+counting/noise=0\.01[ |]+CV[ |]+[-+]0\.\d{3}", text
        )
