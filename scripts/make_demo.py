"""Write the synthetic demo: generated café reviews, and random vectors for their words.

Run it from anywhere; it rewrites tasks/demo.csv and embeddings/demo.txt with the same bytes.
"""

import csv
import random
from pathlib import Path

from harness.text.tokenizer import tokenise

ROOT = Path(__file__).parent.parent
SPLIT_SIZES = {"train": 1000, "test": 300}
COMPLAINT_FRACTION = 0.3
NEGATION_PROBABILITY = 0.25
LABEL_NOISE = 0.04
DIMENSION = 16

# Words of one group get vectors near each other. Most are rare, so that vectors help.
GROUPS = {
    "good": """good great lovely nice perfect excellent wonderful superb delightful splendid
        brilliant fabulous marvellous terrific charming glorious outstanding amazing fantastic
        pleasant exquisite heavenly impeccable magnificent sublime stellar divine admirable
        faultless flawless gorgeous exceptional enjoyable impressive remarkable satisfying
        sensational smashing tremendous stunning""",
    "bad": """bad awful poor terrible dreadful disappointing mediocre dismal woeful shabby dire
        lousy dreary grim horrid appalling abysmal atrocious unpleasant lacklustre shoddy drab
        miserable underwhelming inferior substandard lamentable deplorable forgettable ghastly
        hopeless tiresome feeble unappealing unimpressive regrettable sloppy bleak dull flawed""",
    "thing": """coffee tea cake service latte scone soup toast music espresso sandwich croissant
        muffin cocoa porridge brownie salad terrace menu flapjack""",
    "degree": "really so quite very truly rather utterly",
    "negation": "not never hardly",
    "time": "today again yesterday tonight lately",
    "emoji": "☕ 🍰 🥐 👀 🫖",
}
WORDS = {group: words.split() for group, words in GROUPS.items()}
PREFIXES = ["", "", "", "@CafeQuillon", "@TheTiltedTeapot", "Honestly,", "Well,", "Table 4:"]
SUFFIXES = ["", "", ".", "!", "!!!", "...", " #CoffeeBreak", " #LunchTime", " URL"]


def sample_word(rng: random.Random, group: str) -> str:
    """Sample a word of `group` by Zipf's law."""
    words = WORDS[group]
    return rng.choices(words, [1 / rank for rank in range(1, len(words) + 1)])[0]


def generate_opinion(rng: random.Random, is_positive: bool) -> str:
    negated = rng.random() < NEGATION_PROBABILITY
    adjective = sample_word(rng, "good" if is_positive != negated else "bad")
    degree = sample_word(rng, "negation" if negated else "degree")
    modifier = f"{degree} " if negated or rng.random() < 0.5 else ""
    return f"the {sample_word(rng, 'thing')} {rng.choice(['was', 'is'])} {modifier}{adjective}"


def generate_review(rng: random.Random, is_positive: bool) -> str:
    """The clause after "but" determines the label, so word order matters."""
    clause = generate_opinion(rng, is_positive)
    structure_draw = rng.random()
    if structure_draw < 0.15:
        clause = f"{generate_opinion(rng, not is_positive)} but {clause}"
    elif structure_draw < 0.35:
        clause = f"{generate_opinion(rng, is_positive)} and {clause}"
    time, emoji = (
        sample_word(rng, group) if rng.random() < 0.3 else "" for group in ("time", "emoji")
    )
    sentence = f"{rng.choice(PREFIXES)} {clause} {time}".strip()
    return f"{sentence}{rng.choice(SUFFIXES)} {emoji}".strip()


def generate_reviews(rng: random.Random) -> dict[str, str]:
    """Return a label for each text. Texts are distinct, so none is in both splits."""
    labels: dict[str, str] = {}
    while len(labels) < sum(SPLIT_SIZES.values()):
        is_positive = rng.random() > COMPLAINT_FRACTION
        mislabelled = rng.random() < LABEL_NOISE
        labels[generate_review(rng, is_positive != mislabelled)] = (
            "praise" if is_positive else "complaint"
        )
    return labels


def generate_vector_lines(rng: random.Random, texts: list[str]) -> list[str]:
    tokens = {token for text in texts for token in tokenise(text)}
    ungrouped_tokens = sorted(tokens.difference(*WORDS.values()))
    lines = []
    for words in [*WORDS.values(), *([word] for word in ungrouped_tokens)]:
        centroid = [rng.gauss(0, 0.6) for _ in range(DIMENSION)]
        for word in words:
            lines.append(" ".join([word, *(f"{rng.gauss(mean, 0.2):.3f}" for mean in centroid)]))
    return lines


def main() -> None:
    rng = random.Random(0)
    labels = generate_reviews(rng)
    splits = [split for split, size in SPLIT_SIZES.items() for _ in range(size)]
    with (ROOT / "tasks/demo.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["id", "text", "label", "split"])
        for row_id, (text, split) in enumerate(zip(labels, splits, strict=True), 1):
            writer.writerow([row_id, text, labels[text], split])
    vectors = "".join(f"{line}\n" for line in generate_vector_lines(rng, list(labels)))
    (ROOT / "embeddings/demo.txt").write_text(vectors, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
