"""A test plugin that scores well on any text whose words it was trained on, at any level."""

from collections import Counter
from zlib import crc32

import numpy as np

from harness import Architecture, Parameter, Range, State


class Memorizing(Architecture):
    """For two classes. It guesses on other texts, and `salt` alone determines the guesses."""

    trains_jointly = True
    space = {"salt": Parameter(0.5, Range(0.01, 1.0))}

    def __init__(self, votes, salt):
        self.votes = votes
        self.salt = salt

    @classmethod
    def fit(cls, config, data, seed, on_epoch):
        votes = Counter()
        for level in data.levels:
            for text, target in zip(level.train.texts, level.train.targets.tolist(), strict=True):
                for word in filter(str.isalpha, text.lower().split()):
                    votes[word] += 2 * target - 1
        model = cls(dict(votes), config["salt"])
        on_epoch(1.0, model.probabilities(data.validation.texts))
        return model

    def probabilities(self, texts):
        votes = [sum(self.votes.get(word, 0) for word in text.lower().split()) for text in texts]
        seeds = (crc32(f"{self.salt} {text}".encode()) for text in texts)
        guesses = [np.random.default_rng(seed).uniform(-0.5, 0.5) for seed in seeds]
        second = 1 / (1 + np.exp(-np.add(votes, guesses)))
        return np.column_stack([1 - second, second])

    def state(self):
        return State({"votes": self.votes, "salt": self.salt})

    @classmethod
    def restore(cls, state, vectors):
        return cls(state.settings["votes"], state.settings["salt"])
