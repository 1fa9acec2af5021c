import random

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.text.tokenizer import get_tokenizer, tokenise, use_tokenizer_version
from harness.utils.errors import HarnessError

deterministic_settings = settings(derandomize=True, deadline=None, database=None, max_examples=150)
fragments = st.sampled_from(
    [*"@#&;:'’*.!<3)_ \n", "amp", "URL", "n't", "ooo", "Aa", "😂", "\u200d", "\u0301", "语"]
)
texts = st.lists(fragments | st.characters(), max_size=20).map("".join)

EXAMPLES = {
    "mentions": ("@a_b1: @USER@USER [USER] MENTION123", "<user> : <user> <user> <user> <user>"),
    "an address is no mention": ("jo@example.org", "jo @ example . org"),
    "links": ("https://a.example/B?c=1 www.a.example URL [URL]", "<url> <url> <url> <url>"),
    "words like placeholders": ("CURL URLs mention", "curl <allcaps> urls mention"),
    "camel-case hashtag": ("#TeaTime2020", "<hashtag> tea time <number>"),
    "acronym in a hashtag": ("#BBCNews_live", "<hashtag> bbc <allcaps> news live"),
    "a rank is no hashtag": ("#1", "# <number>"),
    "emoticons": (
        ":-) (: :D :( :p :/",
        "<smile> <smile> <smile> <sadface> <lolface> <neutralface>",
    ),
    "a colon before a word": ("menu:Pie", "menu : pie"),
    "hearts": ("<333 <30", "<heart> < <number>"),
    "emoji": ("yum🍰☕\ufe0f👍🏽", "yum 🍰 ☕ 👍"),
    "repeated emoji": ("😂😂😂", "😂 <repeat>"),
    "flags": ("🇬🇧🇫🇷", "🇬🇧 🇫🇷"),
    "entities": ("a&amp;b &amp;lt;3 &#128514; a&nbsp;b", "a & b <heart> 😂 a b"),
    "a bare ampersand": ("this&nothing", "this & nothing"),
    "elongation": ("sooooo goooood good", "so <elong> good <elong> good"),
    "a word of one letter": ("www", "www"),
    "capitals": ("I LOVE It I'M DON'T", "i love <allcaps> it i 'm do n't <allcaps>"),
    "repeated punctuation": ("what?!? no… ok!", "what ? <repeat> no . <repeat> ok !"),
    "contractions": ("can't it’s shouldn't've", "ca n't it 's should n't 've"),
    "other apostrophes": ("'six o'clock'", "' six o'clock '"),
    "starred-out words": ("d**n *sigh*", "d**n * sigh *"),
    "numbers": ("$1,200.50 9:30 2nd ٣", "$ <number> <number> <number> nd <number>"),
    "invisible characters": ("\ufeffte\u200ba \u202eca\u00adke\x00\ud800", "tea cake"),
    "styled letters": ("𝐭𝐞𝐚 ｔｅａ tea™", "tea tea tea ™"),
    "German": ("Straße Gru\u0308ße", "straße grüße"),
    "Greek and Russian": ("Καφές ЧАЙ", "καφές чай <allcaps>"),
    "Hindi": ("नमस्ते दुनिया।", "नमस्ते दुनिया ।"),
    "Thai": ("น้ำ สวัสดี", "น้ำ สวัสดี"),
    "Arabic": ("شاي،", "شاي ،"),
    "Chinese and Japanese": ("我爱tea。お茶", "我 爱 tea 。 お 茶"),
    "Korean": ("커피 좋아요", "커피 좋아요"),
    "blank": (" \t\u200b\n", ""),
}


# The text, its tokens in version 1, and its tokens in version 2.
VERSION_DIFFERENCES = {
    "detached clitics": ("it 's we 'LL.", "it ' s we ' ll <allcaps> .", "it 's we 'll ."),
    "clitic after a mention": ("@USER's", "<user> ' s", "<user> 's"),
    "Hangul jamo": ("ㅋㅋ", "\u110f\u110f", "ㅋㅋ"),
    "Persian non-joiner": ("می\u200cروم", "میروم", "می\u200cروم"),
    "Devanagari joiner": ("क्\u200dष", "क्ष", "क्\u200dष"),
    "Turkish dotted capital": ("İstanbul", "i\u0307stanbul", "istanbul"),
    "German compound": ("Schifffahrt", "schiffahrt <elong>", "schifffahrt"),
    "Roman numeral": ("xviii", "xvi <elong>", "xviii"),
    "tatweel": ("شـاي", "شـاي", "شاي"),
    "Arabic vowel marks": ("شَايٌ", "شَايٌ", "شاي"),
    "Hebrew vowel marks": ("תֵה", "תֵה", "תה"),
    "broken numeric entity": ("#39;s", "# <number> ; s", "'s"),
    "broken named entity": ("quot;tea", "quot ; tea", '" tea'),
    "tag": ("<br />", "< br / >", ""),
    "escaped tag": ("a&lt;BR&gt;b", "a < br <allcaps> > b", "a b"),
    "tag with an attribute": ('<p id="x">a</p>', '< p id = " x " > a < / p >', "a"),
    "C1 apostrophe": ("it\x92s", "its", "it 's"),
    "C1 ellipsis": ("no\x85", "no", "no . <repeat>"),
}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("text", "tokens"), EXAMPLES.values(), ids=EXAMPLES)
def test_tokens_follow_glove_twitter_conventions(text, tokens, version):
    assert tokenise(text, version) == tokens.split()


@pytest.mark.parametrize(
    ("text", "version_1", "version_2"), VERSION_DIFFERENCES.values(), ids=VERSION_DIFFERENCES
)
def test_versions_differ_as_specified(text, version_1, version_2):
    assert tokenise(text, 1) == version_1.split()
    assert tokenise(text, 2) == tokenise(text) == version_2.split()


@pytest.mark.parametrize(
    "text",
    ["a<b and c>d", "<sarcasm> </s> <user>", "rank #12; amp; go", "'s' 're-elect'", "te\u200ca"],
)
def test_text_that_only_resembles_markup_or_a_clitic_keeps_its_tokens(text):
    assert tokenise(text, 2) == tokenise(text, 1)


def test_the_default_version_is_scoped_and_an_explicit_one_overrides_it():
    with use_tokenizer_version(1):
        assert tokenise("it\x92s") == ["its"]
        assert tokenise("it\x92s", 2) == ["it", "'s"]
    assert tokenise("it\x92s") == ["it", "'s"]


def test_an_unknown_version_is_refused():
    with pytest.raises(HarnessError, match="version 99"):
        tokenise("tea", 99)


def test_an_entity_too_long_for_an_integer_is_ordinary_text():
    assert tokenise(f"&#{'9' * 5000};") == ["&", "#", "<number>", ";"]


def test_long_sequence_of_combining_marks_is_truncated():
    assert tokenise("x" + "\u0316" * 1000) == ["x" + "\u0316" * 8]


def test_changing_the_result_does_not_change_the_next_one():
    tokenise("tea").append("cake")
    assert tokenise("tea") == ["tea"]


@deterministic_settings
@given(texts)
def test_tokens_are_not_empty_and_hold_no_spaces(text):
    assert all(token.split() == [token] for token in tokenise(text))


@deterministic_settings
@given(texts)
def test_in_version_1_only_a_text_with_nothing_visible_has_no_tokens(text):
    visible = regex.search(r"[^\s\p{Cc}\p{Cs}\p{Default_Ignorable_Code_Point}]", text)
    assert bool(tokenise(text, 1)) == bool(visible)


@deterministic_settings
@given(texts, st.integers(0, 20), st.sampled_from("\u200b\u200e\u202e\u2066\ufeff\u00ad"))
def test_an_invisible_character_changes_nothing(text, index, invisible):
    assert tokenise(text[:index] + invisible + text[index:]) == tokenise(text)


@pytest.mark.parametrize("version", [1, 2])
def test_a_simple_chunk_has_the_tokens_of_a_full_scan(version):
    tokenizer = get_tokenizer(version)
    generator = random.Random(0)
    words = ["URL", "USER", "MENTION", "www", "http", "pic", "so", "ooo", "iii", "Ab", "D", "p"]
    symbols = ".,!?:\")…(_-/'é1"
    for _ in range(20_000):
        parts = [
            generator.choice(["", "", "#", "@"]),
            *generator.choices([*words, "_", "3"], k=generator.randint(1, 3)),
            *generator.choices([*symbols, *symbols[:8], "a"], k=generator.randint(0, 3)),
        ]
        chunk = "".join(parts)
        expected = tokenizer._scan_tokens(tokenizer.clean_chunk(chunk))
        assert tokenise(chunk, version) == expected, chunk
