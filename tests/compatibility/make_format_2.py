"""Writes `format_2.tar.xz` and `format_2.json`. Run it only with commit 452fc66 installed.

The archive is a workspace with what format 2 added, an export, and the user cache. The JSON file
has, for each task, the outputs that this release gave.
"""

import json
import os
import random
import shutil
import tarfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import harness
from harness.execution.local import prestart_workers
from harness.models.transformer.toy import build_toy_model
from harness.training.runtime import use_seed

OUTPUT_DIRECTORY = Path(__file__).resolve().parent
WORKSPACE = Path("/tmp/format-2")  # MLflow stores this path, so the tests open a moved workspace
KEYWORDS = {"bad": ["awful", "cold", "it's"], "good": ["lovely", "fresh", "sooo"]}
FILLERS = ["tea", "cake", "soup", "door", "rain", "ㅋㅋ", "İstanbul", "it 's", "<br />", "#TeaTime"]
PROBE_TEXTS = ["lovely tea", "awful cold soup", "", "@name it 's sooo FRESH ㅋㅋ #TeaTime :)"]
PROBE_PAIRS = [["lovely tea", "awful soup"], ["awful soup", "lovely tea"], ["", "fresh cake"]]
TASKS = ["toy", "topic", "pairs", "tags", "votes"]
SWEEP_OPTIONS = {"search": False, "seeds": 2, "workers": 1}


class Bayes(harness.ScikitLearnPipeline):
    """Naive Bayes, which the harness stores as a workspace plugin."""

    @staticmethod
    def build_estimator(config):
        return make_pipeline(CountVectorizer(), MultinomialNB())


def make_reviews(row_count, seed):
    """Return reviews with the columns of every task type."""
    generator = random.Random(seed)
    rows = []
    for index in range(row_count):
        label = generator.choice(list(KEYWORDS))
        keyword = generator.choice(KEYWORDS[label if generator.random() < 0.85 else "bad"])
        words = [keyword, *generator.choices(FILLERS, k=4)]
        votes = [label, label, *generator.choices(list(KEYWORDS), k=3)]
        rows.append(
            {
                "id": f"r{seed}-{index}",
                "text": " ".join(words),
                "label": label,
                "topic": "drink" if "tea" in words else "other",
                "tags": ",".join(tag for tag in ("tea", "cake", "soup") if tag in words),
                "votes": ",".join(votes),
                "author": f"a{seed}-{index // 3}",
            }
        )
    return pd.DataFrame(rows)


def make_pairs(row_count, seed):
    """Return `row_count` pairs, followed by the first third of them in the other order."""
    first, second = make_reviews(row_count, seed), make_reviews(row_count, seed + 100)
    label = (first.label == second.label).map({True: "same", False: "different"})
    pairs = pd.DataFrame({"id": first.id, "a": first.text, "b": second.text, "label": label})
    swapped = pairs.head(row_count // 3).rename(columns={"a": "b", "b": "a"})
    return pd.concat([pairs, swapped.assign(id=swapped.id + "-swapped")])


def write_inputs():
    train, test = make_reviews(120, 0), make_reviews(40, 1)
    tables = {
        "train": train,
        "test": test,
        # It repeats training and test texts, which each fold and the test set must exclude.
        "extra": pd.concat([make_reviews(30, 2), train.head(15), test.head(5)]),
        "entry": test[["id"]].assign(label=predict_by_keyword(test.text)),
        "pairs-train": make_pairs(75, 3),
        "pairs-test": make_pairs(24, 4),
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    network, tokenizer = build_toy_model(train.text, layer_count=4)
    network.config.update({"hidden_size": 8, "intermediate_size": 8})
    with use_seed(0):
        type(network)(network.config).save_pretrained("tiny-bert")
    tokenizer.save_pretrained("tiny-bert")


def predict_by_keyword(texts):
    return texts.str.contains("lovely|fresh").map({True: "good", False: "bad"})


def add_tasks():
    files = {"train": "train.csv", "test": "test.csv", "text": "text"}
    harness.add_task("toy", **files, label="label", stratify=["label", "topic"])
    harness.add_task("topic", **files, label="topic", where="label=bad")
    for level in ("toy", "topic"):
        path = Path("tasks", f"{level}.toml")
        path.write_text('levels = ["toy", "topic"]\n' + path.read_text())
    harness.add_task("tags", **files, label="tags", label_separator=",")
    harness.add_task("votes", **files, soft_label="votes", label_separator=",", group="author")
    pair_files = {"train": "pairs-train.csv", "test": "pairs-test.csv"}
    harness.add_task("pairs", **pair_files, text=["a", "b"], label="label")


def train_systems():
    harness.sweep("toy", arch=["tfidf", "majority"], trials=3, seeds=2, repeats=2, workers=1)
    harness.sweep("toy", arch=Bayes, **SWEEP_OPTIONS)
    harness.sweep("toy", arch="tfidf", extra_train="extra.csv", **SWEEP_OPTIONS)
    harness.sweep("toy", arch="frozen-encoder", encoder="tiny-bert", **SWEEP_OPTIONS)
    encoder = {"encoder": "tiny-bert", "settings": {"epochs": 2, "lr": 0.01}}
    harness.sweep("toy", arch="transformer", **encoder, **SWEEP_OPTIONS)  # has no folds
    settings = {"epochs": 3, "units": 4, "lr": 0.01, "embedding_dim": 4}
    network = {"arch": "bilstm", "embeddings": "learnt", "settings": settings}
    harness.sweep(["toy", "topic"], **network, joint=True, **SWEEP_OPTIONS)
    harness.sweep("pairs", **network, **SWEEP_OPTIONS)
    harness.sweep(["topic", "pairs", "tags", "votes"], arch="tfidf", trials=2, seeds=2, workers=1)


def add_untrained_rows():
    splits = {}
    for split in ("train", "validation", "test"):
        table = harness.export_texts("toy", split)
        splits[split] = table[["id"]].assign(label=predict_by_keyword(table.text))
    harness.import_predictions("toy", "rules", **splits)
    members = ["bayes", "bilstm/learnt/joint", "frozen-encoder/tiny-bert"]  # the last gets weight 0
    harness.ensemble("toy", members, name="greedy", greedy=True)
    harness.ensemble("toy", ["tfidf", "rules"], name="imported")
    harness.thresholds("toy", "ensemble/greedy")
    harness.thresholds("tags", "tfidf")
    harness.score("toy", "entry.csv", name="Team 1")


def collect_outputs(task):
    rows = to_records(harness.leaderboard(task=task))
    texts = PROBE_PAIRS if task == "pairs" else PROBE_TEXTS
    models = {
        row["system"]: harness.load(task, row["system"])
        for row in rows
        if row["system"] not in ("rules", "ensemble/imported", "Team 1")
    }
    trials = harness.runs(task)[["system", "study", "trial", "params", "val_f1"]]
    return {
        "texts": texts,
        "probabilities": {
            name: model.probabilities(texts).tolist() for name, model in models.items()
        },
        "leaderboard": rows,
        "trials": trials.to_dict("records"),
        "task": harness.show_task(task),
        "out_of_fold": collect_out_of_fold(task, [row["system"] for row in rows if row["cv_f1"]]),
    }


def collect_out_of_fold(task, systems):
    """Return each system's confidence in its prediction for each training row, by id."""
    with TemporaryDirectory() as directory:
        table = harness.errors(task, systems, on="cv", out=directory)["predictions"].set_index("id")
    return {system: table[f"confidence:{system}"].round(6).to_dict() for system in systems}


def to_records(table):
    return json.loads(table.to_json(orient="records", double_precision=12))


def reset_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith((".png", ".lock", "owner.txt")) else member


def main():
    os.environ["XDG_CACHE_HOME"] = str(WORKSPACE / "cache")
    shutil.rmtree(WORKSPACE, ignore_errors=True)
    WORKSPACE.mkdir()
    with chdir(WORKSPACE), prestart_workers([], 1):
        write_inputs()
        add_tasks()
        train_systems()
        add_untrained_rows()
        harness.export("toy", "exported", system="thresholds/ensemble/greedy")
        outputs = json.dumps({task: collect_outputs(task) for task in TASKS}, ensure_ascii=False)
    (OUTPUT_DIRECTORY / "format_2.json").write_text(outputs + "\n", encoding="utf-8")
    with tarfile.open(OUTPUT_DIRECTORY / "format_2.tar.xz", "w:xz") as archive:
        archive.add(WORKSPACE, ".", filter=reset_owner)
    shutil.rmtree(WORKSPACE)


if __name__ == "__main__":
    main()
