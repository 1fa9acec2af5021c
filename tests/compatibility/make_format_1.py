"""Writes `format_1.tar.xz` and `format_1.json`. Run it only with commit ff375de installed.

The archive is a workspace with one stored object of every kind. The JSON file has the outputs that
this release gave for them.
"""

import csv
import json
import random
import shutil
import tarfile
from pathlib import Path

import numpy as np

import harness
from harness.encoders.toy import toy_parts
from harness.language import sizes
from harness.language.toy import TOY

OUTPUT_DIRECTORY = Path(__file__).parent
WORKSPACE = Path("/tmp/format-1")  # MLflow stores this path, so the tests open a moved workspace
KEYWORDS = {"bad": ["awful", "cold", "it's"], "good": ["lovely", "fresh", "sooo"]}
FILLERS = [
    "tea",
    "cake",
    "soup",
    "door",
    "rain",
    "ㅋㅋ",
    "İstanbul",
    "Schifffahrt",
    "it 's",
    "<br />",
]
PROBE_TEXTS = [
    "lovely tea",
    "awful cold soup",
    "",
    "@name it 's sooo FRESH #TeaTime https://example.org :)",
    "ㅋㅋ İstanbul Schifffahrt it#39;s <br /> it\x92s مـرحبا می\u200cروم",
]
KEYWORD_PLUGIN = '''"""Counts tokens."""

import numpy as np

from harness import Architecture, Parameter, Range, State, tokenise


class Keywords(Architecture):
    """Naive Bayes."""

    space = {"smoothing": Parameter(1.0, Range(0.1, 10), grid=(1.0, 5.0))}

    def __init__(self, words, weights):
        self.words, self.weights = words, weights

    @classmethod
    def fit(cls, config, data, seed, on_epoch):
        words = sorted({word for text in data.train.texts for word in tokenise(text)})
        counts = np.full((len(words), len(data.labels)), config["smoothing"])
        for text, target in zip(data.train.texts, data.train.targets):
            for word in tokenise(text):
                counts[words.index(word), target] += 1
        model = cls(words, np.log(counts / counts.sum(axis=0)))
        on_epoch(1.0, model.probabilities(data.validation.texts))
        return model

    def probabilities(self, texts):
        counts = [[tokenise(text).count(word) for word in self.words] for text in texts]
        odds = np.exp(np.array(counts) @ self.weights)
        return odds / odds.sum(axis=1, keepdims=True)

    def state(self):
        return State({"words": self.words}, {"weights": self.weights})

    @classmethod
    def restore(cls, state, vectors):
        return cls(state.settings["words"], state.arrays["weights"])
'''


def write_csv(name, rows):
    with (WORKSPACE / name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def make_rows(count, seed):
    generator = random.Random(seed)
    for index in range(count):
        label = generator.choice(list(KEYWORDS))
        keyword = generator.choice(KEYWORDS[label if generator.random() < 0.85 else "bad"])
        text = " ".join([keyword, *generator.choices(FILLERS, k=4)])
        yield f"r{seed}-{index}", text, label, "drink" if "tea" in text else "other"


def write_inputs():
    header = ("id", "text", "label", "topic")
    train_rows, test_rows = list(make_rows(120, 0)), list(make_rows(40, 1))
    write_csv("train.csv", [header, *train_rows])
    write_csv("test.csv", [header, *test_rows])
    write_csv("entry.csv", [(row[0], "good" if "lovely" in row[1] else "bad") for row in test_rows])
    words = [
        "tea",
        "cake",
        "lovely",
        "awful",
        "fresh",
        "it",
        "'s",
        "ㅋㅋ",
        "İstanbul",
        "Schifffahrt",
    ]
    vectors = np.random.RandomState(0).normal(size=(len(words), 4)).round(3)
    lines = (
        f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, vectors, strict=True)
    )
    (WORKSPACE / "vectors.txt").write_text("".join(lines), encoding="utf-8")
    corpus = "".join(f"{row[1]} today\n" for row in make_rows(300, 2))
    (WORKSPACE / "corpus.txt").write_text(corpus, encoding="utf-8")
    network, tokenizer = toy_parts([row[1] for row in train_rows])
    network.config.update({"hidden_size": 8, "intermediate_size": 8})
    type(network)(network.config).save_pretrained(WORKSPACE / "tiny-bert")
    tokenizer.save_pretrained(WORKSPACE / "tiny-bert")
    harness.new_architecture("pooled")
    (WORKSPACE / "architectures" / "keywords.py").write_text(KEYWORD_PLUGIN)


def train_systems():
    for task, label in (("toy", "label"), ("topic", "topic")):
        harness.add_task(task, "train.csv", test="test.csv", text="text", label=label)
        path = WORKSPACE / "tasks" / f"{task}.toml"
        path.write_text('levels = ["toy", "topic"]\n' + path.read_text())
    sizes.SIZES["tiny"] = TOY
    harness.pretrain("toy", corpus="corpus.txt", size="tiny", name="toy")
    fixed = {"search": False, "seeds": 2, "workers": 1}
    small = {"epochs": 3, "units": 4, "lr": 0.01}
    harness.sweep("toy", arch=["tfidf", "majority", "keywords"], trials=3, seeds=2, workers=1)
    harness.sweep("toy", arch="bilstm", embeddings="vectors.txt", settings=small, **fixed)
    small |= {"embedding_dim": 4}
    networks = [
        "bilstm",
        "cnn-bilstm",
        "bilstm-cnn",
        "bilstm-bigru-cnn",
        "bilstm-subword",
        "pooled",
    ]
    harness.sweep("toy", arch=networks, embeddings="learnt", settings=small, **fixed)
    harness.sweep("toy", arch="bilstm", embeddings="learnt", joint=True, settings=small, **fixed)
    harness.sweep("toy", arch="ulmfit", settings={"epochs": 3}, **fixed)
    encoder = {"encoder": "tiny-bert", "settings": {"epochs": 2, "lr": 0.01}}
    harness.sweep("toy", arch="transformer", **encoder, **fixed)
    harness.ensemble("toy", ["tfidf", "keywords", "bilstm/vectors.txt"], name="three")
    harness.thresholds("toy", "tfidf")
    harness.curve("toy", arch="tfidf", sizes=[40], seeds=2, workers=1)
    harness.score("toy", "entry.csv", name="Team 1")


def register_model():
    import mlflow

    mlflow.set_tracking_uri("sqlite:///mlflow/mlflow.db")
    [run] = mlflow.search_runs(experiment_names=["toy"], filter_string="run_name = 'tfidf'").run_id
    mlflow.register_model(f"runs:/{run}/model", "reviews")


def collect_outputs():
    rows = json.loads(harness.leaderboard().to_json(orient="records", double_precision=12))
    models = {row["system"]: harness.load("toy", row["system"]) for row in rows if row["seeds"]}
    trials = harness.runs("toy")[["system", "study", "trial", "params", "val_f1"]]
    return {
        "texts": PROBE_TEXTS,
        "probabilities": {
            name: model.probabilities(PROBE_TEXTS).tolist() for name, model in models.items()
        },
        "leaderboard": rows,
        "trials": trials.to_dict("records"),
        "task": harness.show_task("toy"),
    }


def reset_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith((".png", ".lock", "owner.txt")) else member


def main():
    from contextlib import chdir

    shutil.rmtree(WORKSPACE, ignore_errors=True)
    WORKSPACE.mkdir()
    with chdir(WORKSPACE):
        write_inputs()
        train_systems()
        register_model()
        outputs = json.dumps(collect_outputs(), indent=1, ensure_ascii=False)
    (OUTPUT_DIRECTORY / "format_1.json").write_text(outputs + "\n", encoding="utf-8")
    with tarfile.open(OUTPUT_DIRECTORY / "format_1.tar.xz", "w:xz") as archive:
        archive.add(WORKSPACE, ".", filter=reset_owner)


if __name__ == "__main__":
    main()
