"""`transformer` at its defaults, against Hugging Face's `Trainer` on all of the encoder's layers.

    pip install accelerate
    python -m benchmarks.fine_tuning [--task TASK] [--encoder NAME] [--rows COUNT]

Both use the same texts, epochs, batch size and class weights, and score validation after each
epoch. `Trainer` groups batches by length, and is timed without imports and loading. Ours is the
whole command, with an empty cache: first one seed, and then the rest of five seeds and five folds.
`Trainer`'s time for those is not measured: it is one fit's times 9, as a fold has 4/5 of the rows.
"""

import argparse
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import torch
from sklearn.metrics import f1_score

import harness
from benchmarks.common import (
    create_peer_pool,
    get_empty_cache_environment,
    load_training_data,
    measure_seconds,
    print_header,
    print_row,
    run_harness,
)
from harness.core.space import get_defaults
from harness.models.transformer.pretrained import DEFAULT_ENCODER
from harness.models.transformer.serialization import import_transformers
from harness.models.transformer.tokenization import preprocess_text
from harness.training.runtime import has_bfloat16

DEFAULTS = get_defaults(harness.PretrainedTransformer.space)
SEED_COUNT = FOLD_COUNT = 5
TASK = "sample"
Splits = tuple[pd.DataFrame, pd.DataFrame]
"""The training and validation rows, with the columns `text` and `label`."""


def load_splits(task: str, row_count: int | None) -> Splits:
    """Return at most `row_count` random training rows, and the whole validation split."""
    data = load_training_data(task)
    train, validation = (
        pd.DataFrame({"text": split.texts, "label": split.targets})
        for split in (data.train, data.validation)
    )
    return train.sample(frac=1, random_state=0).iloc[:row_count], validation


def run_trainer(splits: Splits, encoder: str, learning_rate: float) -> tuple[float, float]:
    """Return the seconds of one fit, and its last validation macro-F1."""
    train, validation = splits
    class_weights = torch.bincount(torch.tensor(train.label.tolist())) ** -0.5
    transformers = import_transformers()
    transformers.set_seed(1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        encoder, num_labels=len(class_weights)
    )

    def encode_split(split: pd.DataFrame) -> list[dict[str, Any]]:
        options = {"truncation": True, "max_length": DEFAULTS["max_tokens"]}
        return [
            {**tokenizer(preprocess_text(text), **options), "label": label}
            for text, label in zip(split.text, split.label.tolist(), strict=True)
        ]

    def compute_loss(output: Any, labels: torch.Tensor, **_: object) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(output.logits, labels, class_weights)

    scores = []

    def compute_metrics(output: Any) -> dict[str, float]:
        scores.append(f1_score(output.label_ids, output.predictions.argmax(1), average="macro"))
        return {"f1": scores[-1]}

    with TemporaryDirectory() as output_directory:
        arguments = transformers.TrainingArguments(
            output_directory,
            num_train_epochs=DEFAULTS["epochs"],
            per_device_train_batch_size=DEFAULTS["batch_size"],
            learning_rate=learning_rate,
            warmup_steps=0.1,
            weight_decay=0.01,
            train_sampling_strategy="group_by_length",
            eval_strategy="epoch",
            save_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
            bf16=has_bfloat16(),
        )
        trainer = transformers.Trainer(
            model,
            arguments,
            train_dataset=encode_split(train),
            eval_dataset=encode_split(validation),
            processing_class=tokenizer,
            compute_loss_func=compute_loss,
            compute_metrics=compute_metrics,
        )
        return measure_seconds(trainer.train), scores[-1]


def run_sweep(encoder: str, workspace: str, *options: object) -> tuple[float, float]:
    """Return the seconds of a sweep, and its mean validation macro-F1."""
    system = ["--task", TASK, "--arch", "transformer", "--encoder", encoder, "--device", "cpu"]
    system += ["--no-search", "--no-test", "--workspace", workspace]
    environment = get_empty_cache_environment(workspace)
    usage = run_harness("sweep", *system, *options, environment=environment)
    return usage.seconds, harness.leaderboard(task=TASK, workspace=workspace).val_f1.item()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--task", default="edos-b")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--rows", type=int, help="default: all training rows")
    parser.add_argument("--peer-lr", type=float, default=2e-5)
    arguments = parser.parse_args()
    splits, encoder = load_splits(arguments.task, arguments.rows), arguments.encoder
    with create_peer_pool() as pool:
        peer_seconds, peer_f1 = pool.submit(
            run_trainer, splits, encoder, arguments.peer_lr
        ).result()
    print_header("Work", "Trainer's seconds", "Ours", "Times as fast", "Trainer's F1", "Ours")
    total_seconds = 0.0
    with TemporaryDirectory() as workspace:
        columns = {"text": "text", "label": "label"}
        harness.add_task(TASK, splits[0], validation=splits[1], workspace=workspace, **columns)
        for seed_count, fold_count in [(1, 0), (SEED_COUNT, FOLD_COUNT)]:
            options = ["--seeds", seed_count, "--folds", fold_count]
            seconds, f1 = run_sweep(encoder, workspace, *options)
            total_seconds += seconds
            peer_total = peer_seconds * (seed_count + max(fold_count - 1, 0))
            print_row(
                f"{seed_count} seeds, {fold_count} folds",
                *(f"{value:.1f}" for value in (peer_total, total_seconds)),
                f"{peer_total / total_seconds:.1f}",
                *(f"{value:.3f}" for value in (peer_f1, f1)),
            )


if __name__ == "__main__":
    main()
