from dataclasses import replace
from types import SimpleNamespace

import pytest

from harness.experiments.auto.planning import (
    choose_extension,
    plan_fine_tuning,
    plan_frozen_encoder,
)
from harness.experiments.auto.portfolio import Portfolio
from harness.experiments.auto.workload import Machine, Workload

WORKLOAD = Workload(10_000, 2, 300_000, 60_000, 30_000, 300_000, is_english=True)
PORTFOLIO = Portfolio(WORKLOAD, Machine(core_count=4, core_flops=80e9, has_gpu=False))


def plan_sweeps(seconds, portfolio=PORTFOLIO, is_stored=lambda _: False):
    return plan_fine_tuning(portfolio, portfolio.encoders, seconds, is_stored)


def test_more_time_gives_a_larger_encoder_and_then_more_epochs():
    plans = [plan_sweeps(seconds) for seconds in (70, 150, 800, 10_000)]
    assert [[item.name for item in plan] for plan in plans[:2]] == [
        [],
        ["frozen-encoder/all-MiniLM-L6-v2", "transformer/all-MiniLM-L6-v2"],
    ]
    assert [(plan[-1].name, plan[-1].options.settings["epochs"]) for plan in plans[2:]] == [
        ("transformer/roberta-base", 2),
        ("transformer/roberta-base", 3),
    ]


def test_with_less_time_fewer_layers_are_trained_on_the_frozen_baselines_cache():
    frozen, transformer = plan_sweeps(430)
    assert transformer.name == "transformer/roberta-base"
    assert transformer.options.settings["layers"] == frozen.options.settings["skipped_layers"] == 1


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (10, []),
        (28, [("frozen-encoder/all-MiniLM-L6-v2", 4)]),
        (45, [("frozen-encoder/all-MiniLM-L6-v2", 3)]),
        (100, [("frozen-encoder/all-MiniLM-L6-v2", 0)]),
        (1000, [("frozen-encoder/all-mpnet-base-v2", 0)]),
    ],
)
def test_a_frozen_encoder_is_the_largest_sentence_encoder_that_fits(seconds, expected):
    plan = plan_frozen_encoder(PORTFOLIO, PORTFOLIO.frozen_encoders, seconds, lambda _: False)
    assert [(item.name, item.options.settings["skipped_layers"]) for item in plan] == expected


def test_a_withheld_test_split_takes_no_time():
    split = SimpleNamespace(texts=["some words"] * 50)
    task = SimpleNamespace(train=split, validation=split, test=split, labels="ab")
    assert Workload.from_task(task).test_tokens > 0
    assert Workload.from_task(task, predicts_test=False).test_tokens == 0


def test_a_late_fit_gets_fewer_epochs():
    fit = plan_sweeps(10_000)[-1]
    shorter = PORTFOLIO.shorten_fit(fit, fit.seconds - 1)
    assert shorter.options.settings == {"layers": 3, "epochs": 2}


def test_the_estimate_of_tfidf_counts_whole_documents():
    def estimate_seconds(word_count):
        split = SimpleNamespace(texts=["word " * word_count] * 2000)
        task = SimpleNamespace(train=split, validation=split, test=split, labels="ab")
        return replace(PORTFOLIO, workload=Workload.from_task(task)).list_tfidfs()[0].seconds

    assert estimate_seconds(3000) > 5 * estimate_seconds(300)


@pytest.mark.parametrize("seconds", [30, 60, 200, 600, 2000, 6000])
def test_a_plan_fits_its_time(seconds):
    assert sum(item.seconds for item in plan_sweeps(seconds)) <= seconds


def test_a_stored_sweep_takes_no_time():
    [frozen, transformer] = plan_sweeps(10_000)
    seconds = transformer.seconds / 0.9 + 1
    assert plan_sweeps(seconds) != [frozen, transformer]
    assert plan_sweeps(seconds, is_stored=frozen.__eq__) == [frozen, transformer]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I think that the soup is cold, and you know it", "roberta-base"),
        ("Ich glaube, dass die Suppe kalt ist, und was meinst du", "xlm-roberta-base"),
        ("Creo que la sopa está fría y tú lo sabes", "xlm-roberta-base"),
        ("汤已经凉了", "xlm-roberta-base"),
        ("12 !", "xlm-roberta-base"),
    ],
)
def test_the_encoder_suits_the_language(text, expected):
    split = SimpleNamespace(texts=[text] * 50)
    task = SimpleNamespace(train=split, validation=split, test=split, labels="ab")
    portfolio = replace(PORTFOLIO, workload=Workload.from_task(task))
    assert plan_sweeps(10_000, portfolio)[-1].name == f"transformer/{expected}"


def make_row(metric, score, fit_seconds=1, trial_count=8):
    record = SimpleNamespace(trial_count=trial_count, seeds=[SimpleNamespace(seconds=fit_seconds)])
    task = SimpleNamespace(metric=metric)
    return SimpleNamespace(task=task, selection_score=score, record=record)


def test_an_extensions_estimate_grows_with_its_trials():
    def estimate_seconds(trial_count):
        finished = [(PORTFOLIO.build_network(), make_row("macro_f1", 0.5, 10, trial_count))]
        return choose_extension(PORTFOLIO, finished, 1000).seconds

    assert estimate_seconds(32) - estimate_seconds(4) == pytest.approx(10 * 28 / 4)


@pytest.mark.parametrize(
    ("metric", "seconds", "expected"),
    [
        ("macro_f1", 1000, "bilstm-subword/learnt"),
        ("macro_f1", 50, "tfidf"),
        ("cross_entropy", 1000, "tfidf"),
    ],
)
def test_the_best_system_that_fits_gets_twice_the_trials(metric, seconds, expected):
    finished = [
        (PORTFOLIO.list_tfidfs()[0], make_row(metric, 0.5)),
        (PORTFOLIO.build_network(), make_row(metric, 0.6, fit_seconds=20)),
    ]
    extension = choose_extension(PORTFOLIO, finished, seconds)
    assert (extension.name, extension.options.trials) == (expected, 16)
    assert choose_extension(PORTFOLIO, finished, 5) is None


@pytest.mark.parametrize(("seconds", "expected"), [(1000, (5, 1)), (150, (0, 2))])
def test_a_single_fit_gets_folds_or_else_another_seed(seconds, expected):
    fit = replace(plan_sweeps(10_000)[-1], seconds=110)
    row = make_row("macro_f1", 0.6, fit_seconds=100, trial_count=0)
    options = choose_extension(PORTFOLIO, [(fit, row)], seconds).options
    assert (options.folds, options.seeds) == expected
