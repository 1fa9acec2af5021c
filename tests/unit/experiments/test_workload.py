from types import SimpleNamespace

import pytest

from harness.experiments.auto.workload import Workload

HEADLINES = [
    "Stocks fall sharply",
    "Police arrest suspect",
    "Storm hits northern coast",
    "Senate passes budget bill",
    "Fire destroys warehouse",
]
GERMAN = ["Polizei fasst Verdächtigen", "Sturm trifft Küste", "Feuer zerstört Lagerhalle"]


def is_english(texts):
    split = SimpleNamespace(texts=texts)
    task = SimpleNamespace(train=split, validation=split, test=split, labels=("a", "b"))
    return Workload.from_task(task).is_english


@pytest.mark.parametrize(
    "texts",
    [
        HEADLINES,
        [text.upper() for text in HEADLINES],
        ["wireless headphones", "cheap running shoes", "weather tomorrow", "chicken soup recipe"],
        ["@USER she is so right about this 😂 URL", "@USER @USER what a day #blessed 2019"],
    ],
    ids=["headlines", "upper case", "queries", "tweets"],
)
def test_english_is_recognized_with_or_without_function_words(texts):
    assert is_english(texts * 30)


@pytest.mark.parametrize(
    "texts",
    [
        GERMAN,
        ["Het is niet wat je denkt", "Dat is een goed idee of niet", "Storm treft kust"],
        ["To je to, co chci", "My to nevíme", "Bouře zasáhla pobřeží"],
        ["Polisi tangkap tersangka", "Harga beras naik lagi", "Banjir melanda Jakarta"],
        ["@USER 警方逮捕嫌疑人 URL", "风暴袭击海岸"],
        ["12 345", "😂"],
    ],
    ids=["German", "Dutch", "Czech", "Indonesian", "Chinese", "no words"],
)
def test_another_language_is_not_english_even_if_it_shares_function_words(texts):
    assert not is_english(texts * 30)


def test_a_task_with_files_in_two_languages_is_not_english():
    assert not is_english(HEADLINES * 60 + GERMAN * 100)
