"""Naive Bayes with seeded noise: a test plugin without torch that can inject delays and errors."""

import os
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from harness import Architecture, Parameter, Range, State


def append_to_log(variable, value):
    """Append a line to the file that the environment variable `variable` names, if it is set."""
    if log_path := os.environ.get(variable):
        with Path(log_path).open("a") as file:
            file.write(f"{value}\n")


class Counting(Architecture):
    schedule_ignores_epochs = True
    space = {
        "noise": Parameter(0.5, Range(0.01, 3, log=True), grid=(0.1, 0.5, 2.0)),
        "smoothing": Parameter(1.0, Range(0.1, 10), grid=(1.0, 5.0)),
        "epochs": Parameter(6, (4, 6), grid=(2, 6), allowed=Range(1)),
        "pause": Parameter(0.0),
        "fault": Parameter("none"),
    }

    def __init__(self, words, weights):
        self.words = words
        self.weights = weights

    @classmethod
    def fit(cls, config, data, seed, on_epoch):
        print("a plugin may print")
        append_to_log("TRAIN_SIZE_LOG", len(data.train.texts))
        counts = defaultdict(lambda: np.full(len(data.labels), config["smoothing"]))
        for text, target in zip(data.train.texts, data.train.targets, strict=True):
            for word in text.split():
                counts[word][target] += 1
        weights = np.log([row / row.sum() for row in counts.values()])
        weights -= np.log(np.bincount(data.train.targets) / len(data.train.texts))
        seed += int(os.environ.get("OTHER_HARDWARE", "0"))
        generator = np.random.default_rng(seed)
        scored_models = []
        for _ in range(config["epochs"]):
            cls.simulate_epoch(config)
            model = cls(list(counts), weights + generator.normal(0, config["noise"], weights.shape))
            probabilities = model.probabilities(data.validation.texts)
            on_epoch(np.nan if config["fault"] == "diverge" else 1.0, probabilities)
            scored_models.append((data.score(probabilities), model))
        return max(scored_models, key=lambda pair: pair[0])[1]

    @staticmethod
    def simulate_epoch(config):
        append_to_log("EPOCH_LOG", os.getpid())
        time.sleep(config["pause"])
        if config["fault"] == "memory":
            raise MemoryError("no room")
        if config["fault"] == "die":
            os._exit(9)

    def probabilities(self, texts):
        word_counts = [[text.split().count(word) for word in self.words] for text in texts]
        logits = np.reshape(word_counts, (len(texts), len(self.words))) @ self.weights
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True)

    def state(self):
        return State({"words": self.words}, {"weights": self.weights})

    @classmethod
    def restore(cls, state, vectors):
        return cls(state.settings["words"], state.arrays["weights"])
