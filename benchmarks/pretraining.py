"""Times `small` pretraining against fastai's AWD_LSTM.

Both have the same layers, vocabulary, starting weights, dropout, penalties, peak rate and threads,
and read the same windows. fastai uses its own loop, optimiser, one-cycle schedule and full softmax.
One routine, with the full softmax, then scores both sets of weights on the same held-out lines.

    pip install --no-deps --target DIR fastai==2.8.12 fastcore==2.3.49 fastprogress==1.0.3 \
        fastdownload fasttransform plum-dispatch beartype
    PYTHONPATH=DIR python -m benchmarks.pretraining CORPUS
"""

import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import fastai.callback.schedule  # noqa: F401  (gives Learner its `fit_one_cycle`)
import torch
from fastai.callback.rnn import rnn_cbs
from fastai.data.core import DataLoaders
from fastai.learner import Learner
from fastai.losses import CrossEntropyLossFlat
from fastai.text.models.awdlstm import AWD_LSTM, WeightDropout
from fastai.text.models.core import LinearDecoder, SequentialRNN
from torch import Tensor, nn

from harness.models.awd_lstm import encoder
from harness.models.awd_lstm.corpora import TextCorpus
from harness.models.awd_lstm.language_model import (
    ACTIVATION_PENALTY,
    TEMPORAL_PENALTY,
    LanguageModel,
)
from harness.models.awd_lstm.pretraining import create_trainer
from harness.models.awd_lstm.serialization import PretrainedLanguageModel
from harness.models.awd_lstm.sizes import SIZES
from harness.models.awd_lstm.streams import TokenStream, read_lines
from harness.models.awd_lstm.vocabulary import hash_texts

SIZE = SIZES["small"]
(UNITS,) = SIZE.layers


class WideAWDLSTM(AWD_LSTM):
    """fastai's last layer has the embedding size. The harness's is larger, and projected."""

    def _one_rnn(self, n_in: int, _: int, bidir: bool, weight_p: float, depth: int) -> nn.Module:
        return WeightDropout(nn.LSTM(n_in, UNITS, batch_first=True), weight_p)

    def _one_hidden(self, depth: int) -> tuple[Tensor, Tensor]:
        zeros = self.encoder.weight.new_zeros(1, self.bs, UNITS)
        return zeros, zeros.clone()

    def _change_hidden(self, bs: int) -> None:
        self.bs = bs
        self.reset()


def build_fastai_model(model: LanguageModel) -> nn.Module:
    """Return fastai's network, which shares its parameter storage with `model`."""
    vocabulary_size = len(model.table)
    dropout_scale = SIZE.dropout
    body = WideAWDLSTM(
        vocabulary_size,
        SIZE.embedding,
        UNITS,
        n_layers=1,
        pad_token=None,
        embed_p=dropout_scale * encoder.EMBEDDING_DROPOUT,
        input_p=dropout_scale * encoder.INPUT_DROPOUT,
        weight_p=dropout_scale * encoder.WEIGHT_DROPOUT,
    )
    body.encoder.weight.data = model.table
    harness_parameters = dict(model.encoder.layers[0].named_parameters())
    for name, parameter in body.rnns[0].named_parameters():
        parameter.data = harness_parameters[name.removeprefix("module.").removesuffix("_raw")].data
    head = LinearDecoder(
        vocabulary_size, SIZE.embedding, dropout_scale * encoder.OUTPUT_DROPOUT, body.encoder
    )
    head.decoder.bias = model.bias
    head.decoder = nn.Sequential(model.projection, head.decoder)
    return SequentialRNN(body, head)


def build_fastai_trainer(model: LanguageModel, stream: TokenStream) -> Callable[[], None]:
    windows = [torch.tensor(window.T.copy()) for window in stream.iter_windows()]
    batches = [(window[:, :-1], window[:, 1:]) for window in windows]
    loaders = DataLoaders(torch.utils.data.DataLoader(batches, batch_size=None), [])
    callbacks = rnn_cbs(ACTIVATION_PENALTY, TEMPORAL_PENALTY)
    learner = Learner(loaders, build_fastai_model(model), CrossEntropyLossFlat(), cbs=callbacks)
    learner.remove_cbs([learner.recorder, *filter(None, [getattr(learner, "progress", None)])])
    return lambda: learner.fit_one_cycle(1, SIZE.lr, moms=(0.8, 0.7, 0.8))


def benchmark_training(
    name: str, train: Callable[[], object], model: LanguageModel, stream: TokenStream
) -> None:
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    train()
    wall_seconds = time.perf_counter() - wall_start
    cpu_seconds = time.process_time() - cpu_start
    tokens = stream.step_count * stream.tokens_per_step
    perplexity = model.compute_perplexity(stream.held_out)
    throughput = f"{tokens / wall_seconds:,.0f} | {tokens / cpu_seconds:,.0f}"
    print(f"| {name} | {throughput} | {perplexity:.1f} |")


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--tokens", default=250_000, show_default=True)
@click.option("--threads", default=1, show_default=True)
def main(corpus: Path, tokens: int, threads: int) -> None:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    with TemporaryDirectory() as temporary_directory:
        lines = read_lines(
            TextCorpus(corpus.stem, (corpus,)), hash_texts([]), Path(temporary_directory)
        )
        trainer = create_trainer(
            PretrainedLanguageModel.create_untrained(SIZE.model_copy(update={"tokens": tokens}), 0),
            lines,
        )
        stream = trainer.stream
        fastai_copy = deepcopy(trainer.model)
        print(
            f"{stream.step_count * stream.tokens_per_step:,} tokens of {corpus.name}, "
            f"{len(stream.vocabulary):,} words, threads: {threads}\n\n"
            "| | Tokens/s | Tokens/CPU s | Held-out perplexity |\n|---|---|---|---|"
        )
        benchmark_training("harness", lambda: list(trainer.iter_steps()), trainer.model, stream)
        torch.set_flush_denormal(True)  # as the harness does
        benchmark_training("fastai", build_fastai_trainer(fastai_copy, stream), fastai_copy, stream)


if __name__ == "__main__":
    main()
