import pytest

from harness import Parameter
from harness.systems.preprocessing import add_preprocessing, split_config
from harness.text.preprocessing import Preprocessing


@pytest.mark.parametrize(
    ("steps", "text", "expected"),
    [
        ({}, "SO  #Good 😂 12", "SO  #Good 😂 12"),
        ({"case": "lower"}, "SO  Good", "so  good"),
        ({"hashtags": "words"}, "a #BuildTheWall#no_way!", "a Build The Wall no way!"),
        ({"hashtags": "words", "case": "lower"}, "#BuildTheWall", "build the wall"),
        ({"hashtags": "remove"}, "a #Tag b #1", "a b #1"),
        ({"hashtags": "remove"}, "http://a.b/#c it&#x27;s", "http://a.b/#c it&#x27;s"),
        ({"emoji": "names"}, "ha😂👍🏽", "ha face with tears of joy thumbs up sign"),
        ({"emoji": "names"}, "🇺🇸 &#128514; &#39;", "flag us face with tears of joy &#39;"),
        ({"emoji": "remove"}, "a👨‍👩‍👧b ❤️ 1️⃣ 2 ©", "a b 2 ©"),
        ({"numbers": "remove"}, "at 10:30 pay 1,000.5 now", "at pay now"),
        ({"numbers": "remove"}, "@u2 <3 http://t.co/a1 &#39;", "@u2 <3 http://t.co/a1 &#39;"),
    ],
)
def test_steps_transform_a_text(steps, text, expected):
    assert Preprocessing(**steps).transform_texts([text]) == [expected]


def test_space_gains_only_the_steps_that_are_set():
    assert list(add_preprocessing({"lr": Parameter(0.1)}, {"lr", "emoji"})) == ["lr", "emoji"]


def test_architecture_keeps_its_parameter_with_the_name_of_a_step():
    space = {"case": Parameter("upper")}
    assert add_preprocessing(space, {"case"}) == space
    config, preprocessing = split_config({"case": "lower", "emoji": "remove"}, space)
    assert config == {"case": "lower"}
    assert preprocessing == Preprocessing(emoji="remove")
