"""On random labels, no route to a held-out label lifts the score that selects a row."""

import json
import random
import shutil
import string
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.experiments.auto import planning, portfolio
from harness.experiments.auto.portfolio import Candidate, Portfolio
from harness.experiments.options import SweepOptions

ROW_COUNT = 1000
MAX_CHANCE_SCORES = {"cv": 0.56, "validation": 0.6}
"""About three standard errors above 0.5, for 800 and 200 texts. A leak gives over 0.75."""


def make_words(count, seed):
    generator = random.Random(seed)
    return ["".join(generator.choices(string.ascii_lowercase, k=8)) for _ in range(count)]


@pytest.fixture
def table():
    labels = random.Random(0).choices("ab", k=ROW_COUNT)
    words = {"text": make_words(ROW_COUNT, 1), "other": make_words(ROW_COUNT, 2)}
    return pd.DataFrame({"id": range(ROW_COUNT), **words, "label": labels})


@pytest.fixture
def add_task(workspace_root):
    shutil.copy(Path(__file__).parents[2] / "memorizing.py", workspace_root / "architectures")

    def add_random_task(table, name="random", text="text", **options):
        path = workspace_root / f"{name}.csv"
        table.to_csv(path, index=False)
        harness.add_task(name, path, text=text, label="label", workspace=workspace_root, **options)

    return add_random_task


@pytest.fixture
def sweep_random(sweep):
    return partial(sweep, "random", arch="memorizing", trials=1, seeds=1)


@pytest.fixture(params=[5, 0], ids=["folds", "validation"])
def folds(request):
    return request.param


def write_extra_rows(table, workspace_root):
    table.to_csv(workspace_root / "extra.csv", index=False)
    return workspace_root / "extra.csv"


def assert_at_chance(workspace_root, table):
    """Also check that the selected model has memorized its training texts."""
    rows = harness.leaderboard(workspace=workspace_root).query("task == 'random'")
    for row in rows.dropna(subset="selected_by").itertuples():
        assert row.selection_score < MAX_CHANCE_SCORES[row.selected_by], row.system
    model = harness.load("random", workspace=workspace_root)
    texts = table[["text", "other"]] if model.is_pair else table.text
    assert np.mean(model.predict(texts).label.to_numpy() == table.label.to_numpy()) > 0.7


def swap_pairs(table):
    return table.assign(id=table.id + ROW_COUNT, text=table.other, other=table.text)


def test_extra_copies_of_the_texts(add_task, sweep_random, table, workspace_root, folds):
    add_task(table)
    copies = table.assign(text=table.text.str.upper())
    sweep_random(extra_train=write_extra_rows(copies, workspace_root), folds=folds)
    assert_at_chance(workspace_root, table)


def test_extra_swapped_pairs(add_task, sweep_random, table, workspace_root, folds):
    add_task(table, text=["text", "other"])
    sweep_random(extra_train=write_extra_rows(swap_pairs(table), workspace_root), folds=folds)
    assert_at_chance(workspace_root, table)


def test_both_orders_of_each_pair(add_task, sweep_random, table, workspace_root, folds):
    add_task(pd.concat([table, swap_pairs(table)]), text=["text", "other"])
    sweep_random(folds=folds)
    assert_at_chance(workspace_root, table)


def test_extra_rows_of_the_same_groups(add_task, sweep_random, table, workspace_root, folds):
    def write_posts(seed):
        texts = table.other + " " + pd.Series(make_words(ROW_COUNT, seed))
        return table.assign(id=table.id + seed * ROW_COUNT, text=texts)

    add_task(pd.concat([write_posts(3), write_posts(4)]), group="other")
    rows = sweep_random(extra_train=write_extra_rows(write_posts(5), workspace_root), folds=folds)
    assert rows.extra_rows.item() == pytest.approx(0.8 * ROW_COUNT, abs=5)
    assert_at_chance(workspace_root, write_posts(6))


@pytest.mark.parametrize("is_pair", [False, True])
def test_joint_level_with_the_same_labels(
    add_task, sweep_random, table, workspace_root, folds, is_pair
):
    text = ["text", "other"] if is_pair else "text"
    add_task(table, text=text)
    copies = swap_pairs(table) if is_pair else table.assign(text=table.text.str.upper())
    add_task(copies.sample(frac=0.9, random_state=0), "copy", text)
    for name in ("random", "copy"):
        path = workspace_root / "tasks" / f"{name}.toml"
        path.write_text(f'levels = ["random", "copy"]\n{path.read_text()}')
    sweep_random(joint=True, folds=folds)
    assert_at_chance(workspace_root, table)


def test_imported_gold_labels(add_task, sweep_random, table, workspace_root, folds):
    add_task(table, id="id")
    sweep_random(folds=folds)
    options = {"workspace": workspace_root}
    gold = {}
    for split in ("train", "validation"):
        ids = harness.export_texts("random", split, **options).id.astype(int)
        gold[split] = table.loc[ids, ["id", "label"]]
    assert harness.import_predictions("random", "gold", **gold, **options).cv_score.max() == 1
    harness.ensemble("random", ["gold", "memorizing"], greedy=True, **options)
    assert_at_chance(workspace_root, table)


def test_searches_greedy_weights_and_thresholds(
    add_task, sweep_random, table, workspace_root, folds
):
    add_task(table)
    options = {"workspace": workspace_root}
    for name, salts in {"low": (0.01, 0.3), "high": (0.7, 1.0)}.items():
        settings = {"salt": np.linspace(*salts, 15).tolist()}
        rows = sweep_random(name=name, settings=settings, trials=15, folds=folds)
    assert rows.val_score.min() > 0.54, "the searches found lucky trials"
    [name] = harness.ensemble("random", greedy=True, **options).system
    harness.thresholds("random", name, **options)
    assert_at_chance(workspace_root, table)


def test_search_without_folds_does_not_win_by_its_luckiest_trial(
    add_task, sweep_random, table, workspace_root
):
    add_task(table)
    sweep_random(folds=5)
    rows = sweep_random(name="quick", trials=40, folds=0).set_index("system")
    assert rows.val_score["memorizing/quick"] > rows.val_score["memorizing"] + 0.05
    assert rows.selected.to_dict() == {"memorizing": True, "memorizing/quick": False}


def test_extra_rows_that_were_stored_without_groups_get_no_folds(
    add_task, sweep_random, table, workspace_root
):
    add_task(table, group="other")
    sweep_random(extra_train=write_extra_rows(table.assign(text="new"), workspace_root), folds=0)
    [path] = workspace_root.glob(".harness/tasks/random/extra-data/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2, "groups": []}))
    with pytest.raises(harness.HarnessError, match="without their groups"):
        harness.cross_validate("random", workers=1, workspace=workspace_root)


def test_auto(add_task, table, workspace_root, monkeypatch):
    network = Candidate(SweepOptions(arch="memorizing", trials=8, seeds=1), seconds=1)
    monkeypatch.setattr(Portfolio, "build_network", lambda *_: network)
    monkeypatch.setattr(Portfolio, "encoders", ())
    monkeypatch.setattr(Portfolio, "frozen_encoders", ())
    monkeypatch.setattr(portfolio, "_TFIDF_TRIAL_COUNT", 2)
    monkeypatch.setattr(planning, "_MAX_TRIALS", 2)
    monkeypatch.setattr(planning, "_FINAL_SEED_COUNT", 1)
    add_task(table)
    rows = harness.auto("random", 3600, workers=1, workspace=workspace_root)
    assert {"ensemble/auto", "thresholds/ensemble/auto"} < set(rows.system)
    assert_at_chance(workspace_root, table)
