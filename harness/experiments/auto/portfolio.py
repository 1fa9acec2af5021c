"""The systems that `auto` tries, and the estimated duration of a first sweep of each."""

import math
from dataclasses import dataclass, replace
from functools import partial

from harness.datasets.folds import DEFAULT_FOLD_COUNT
from harness.experiments.auto.workload import Machine, Workload
from harness.experiments.options import SweepOptions
from harness.reporting.formatting import format_duration
from harness.text.embeddings import LEARNT, VectorsFile

FALLBACK = SweepOptions(arch="majority", search=False, seeds=1, folds=0)

_FOLD_FRACTION = 1 - 1 / DEFAULT_FOLD_COUNT
_TFIDF_TRIAL_COUNT = 4
_FROZEN_TRIAL_COUNT = 4
_NETWORK_TRIAL_COUNT = 2
_MIN_STEP_COUNT = 150
"""A small task gets more epochs, up to this many steps."""
_SUFFICIENT_STEP_COUNT = 500
"""A large task may get fewer epochs, down to this many steps."""
_MAX_EPOCHS = 10

# Durations as operations at the machine's matrix-product rate, so that they scale with it.
_TFIDF_OPERATIONS_PER_TOKEN = 0.8e6
_LINEAR_OPERATIONS_PER_LABEL = 0.8e6
"""For each training example."""
_NETWORK_OPERATIONS_PER_TOKEN = 7e6
_VECTOR_OPERATIONS_PER_BYTE = 700
_SWEEP_OPERATIONS = 0.25e12
_ENCODER_IMPORT_OPERATIONS = 0.6e12
_INFERENCE_OVERHEAD = 250
"""A layer's work outside its matrix products, as the extra hidden size that would cost as much."""
_TRAINING_OVERHEAD = 450
_LOADING_TOKEN_COUNT = 4000
"""Loading an encoder and timing it take about as long as encoding this many tokens on a core."""


@dataclass(frozen=True)
class Candidate:
    """A sweep of one system."""

    options: SweepOptions
    seconds: float
    """Its estimated duration."""

    @property
    def name(self) -> str:
        options = self.options
        resource = str(options.encoder or options.embeddings or "").rpartition("/")[2]
        return "/".join(filter(None, [str(options.arch), resource]))

    def format_summary(self) -> str:
        settings = [f"{name}={value}" for name, value in (self.options.settings or {}).items()]
        return f"{self.name} ({', '.join([*settings, f'about {format_duration(self.seconds)}'])})"


@dataclass(frozen=True)
class EncoderSize:
    source: str
    hidden_size: int
    layer_count: int
    trained_layer_count: int
    """The top layers that fine-tuning trains, and that the frozen baseline leaves out."""


_ROBERTA = partial(EncoderSize, "FacebookAI/roberta-base", 768, 12)
_DISTILROBERTA = partial(EncoderSize, "distilbert/distilroberta-base", 768, 6)
_MPNET = partial(EncoderSize, "sentence-transformers/all-mpnet-base-v2", 768, 12)
_MINILM = partial(EncoderSize, "sentence-transformers/all-MiniLM-L6-v2", 384, 6)
_XLM_ROBERTA = partial(EncoderSize, "FacebookAI/xlm-roberta-base", 768, 12)
_MULTILINGUAL_MINILM = partial(
    EncoderSize, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 384, 12
)

ENGLISH_ENCODERS = (_ROBERTA(3), _ROBERTA(1), _DISTILROBERTA(3), _MINILM(3))
MULTILINGUAL_ENCODERS = (_XLM_ROBERTA(3), _XLM_ROBERTA(1), _MULTILINGUAL_MINILM(3))
# A sentence encoder comes first, as its last layer was trained to be mean-pooled.
ENGLISH_FROZEN_ENCODERS = (_MPNET(0), _MINILM(0), *ENGLISH_ENCODERS, _MINILM(4))
MULTILINGUAL_FROZEN_ENCODERS = (_MULTILINGUAL_MINILM(0), *MULTILINGUAL_ENCODERS)


@dataclass(frozen=True)
class Portfolio:
    workload: Workload
    machine: Machine

    @property
    def encoders(self) -> tuple[EncoderSize, ...]:
        """Those to fine-tune, from the strongest to the cheapest."""
        return ENGLISH_ENCODERS if self.workload.is_english else MULTILINGUAL_ENCODERS

    @property
    def frozen_encoders(self) -> tuple[EncoderSize, ...]:
        """Those to run without fine-tuning, in order of preference."""
        return ENGLISH_FROZEN_ENCODERS if self.workload.is_english else MULTILINGUAL_FROZEN_ENCODERS

    def list_tfidfs(self) -> list[Candidate]:
        """Return a search with folds, and a single fit."""
        operations = _TFIDF_OPERATIONS_PER_TOKEN * self.workload.untruncated_train_tokens
        operations += self._linear_operations
        search = SweepOptions(arch="tfidf", trials=_TFIDF_TRIAL_COUNT, seeds=1)
        single = SweepOptions(arch="tfidf", search=False, seeds=1, folds=0)
        fit_seconds = self._to_core_seconds(operations)
        return [
            Candidate(search, self.estimate_search_seconds(fit_seconds, _TFIDF_TRIAL_COUNT)),
            Candidate(single, self._to_core_seconds(operations + _SWEEP_OPERATIONS)),
        ]

    def build_network(self, vectors: VectorsFile | None = None) -> Candidate:
        embeddings = vectors.argument if vectors else LEARNT
        options = SweepOptions(
            arch="bilstm-subword", embeddings=embeddings, trials=_NETWORK_TRIAL_COUNT, seeds=1
        )
        operations = _NETWORK_OPERATIONS_PER_TOKEN * self.workload.train_tokens
        parsing = _VECTOR_OPERATIONS_PER_BYTE * vectors.path.stat().st_size if vectors else 0
        fit_seconds = self._to_core_seconds(operations)
        seconds = self.estimate_search_seconds(fit_seconds, _NETWORK_TRIAL_COUNT)
        return Candidate(options, seconds + self._to_core_seconds(parsing))

    def build_frozen_encoder(self, encoder: EncoderSize) -> Candidate:
        options = SweepOptions(
            arch="frozen-encoder", encoder=encoder.source, trials=_FROZEN_TRIAL_COUNT, seeds=1
        )
        options = replace(options, settings={"skipped_layers": encoder.trained_layer_count})
        workload = self.workload
        token_count = workload.train_tokens + workload.validation_tokens + workload.test_tokens
        passes = (encoder.layer_count - encoder.trained_layer_count) * token_count
        fit_seconds = self._to_core_seconds(self._linear_operations)
        seconds = self.estimate_search_seconds(fit_seconds, _FROZEN_TRIAL_COUNT)
        seconds += self._to_core_seconds(_ENCODER_IMPORT_OPERATIONS)
        seconds += self._estimate_loading_seconds(encoder)
        return Candidate(options, seconds + self._estimate_layer_seconds(encoder, passes))

    def list_transformers(self, encoder: EncoderSize) -> list[Candidate]:
        """Return fits without folds, from the longest to the shortest. Frozen layers are cached."""
        step_count = math.ceil(self.workload.train_count / _get_default("batch_size"))
        epochs = max(_get_default("epochs"), math.ceil(_MIN_STEP_COUNT / step_count))
        longest = min(epochs, _MAX_EPOCHS)
        shortest = max(1, min(longest - 1, math.ceil(_SUFFICIENT_STEP_COUNT / step_count)))
        return [self._build_transformer(encoder, n) for n in range(longest, shortest - 1, -1)]

    def shorten_fit(self, candidate: Candidate, seconds: float) -> Candidate:
        """Return the longest fit of the same layers that takes at most `seconds`, if any."""
        for fits in map(self.list_transformers, self.encoders):
            if candidate in fits:
                return next((fit for fit in fits if fit.seconds <= seconds), candidate)
        return candidate

    def estimate_search_seconds(self, fit_seconds: float, trial_count: int) -> float:
        """Each fit has one core. The trials, the seed and the folds run one after the other."""
        core_count = self.machine.core_count
        fit_count = math.ceil(trial_count / core_count) + 1.0
        fit_count += _FOLD_FRACTION * math.ceil(DEFAULT_FOLD_COUNT / core_count)
        return fit_seconds * fit_count + self._to_core_seconds(_SWEEP_OPERATIONS)

    def estimate_fold_sweep_seconds(self, fit_seconds: float, job_count: int) -> float:
        """Return the duration of more fits in a sweep with folds, if one on all cores is known."""
        core_count = self.machine.core_count
        worker_count = min(core_count, DEFAULT_FOLD_COUNT)
        slowdown = core_count / (core_count // worker_count)
        seconds = fit_seconds * slowdown * math.ceil(job_count / worker_count)
        return seconds + self._to_core_seconds(_SWEEP_OPERATIONS)

    @property
    def _linear_operations(self) -> float:
        workload = self.workload
        return _LINEAR_OPERATIONS_PER_LABEL * workload.train_count * workload.label_count

    def _build_transformer(self, encoder: EncoderSize, epochs: int) -> Candidate:
        options = SweepOptions(arch="transformer", encoder=encoder.source, search=False, seeds=1)
        workload = self.workload
        training = 3 * epochs * workload.train_tokens  # A backward pass costs two forward passes.
        prediction = (epochs + 1) * workload.validation_tokens + workload.test_tokens
        layer_count = encoder.trained_layer_count
        seconds = self._estimate_layer_seconds(encoder, layer_count * training, _TRAINING_OVERHEAD)
        seconds += self._estimate_layer_seconds(encoder, layer_count * prediction)
        seconds += self._estimate_loading_seconds(encoder)
        seconds += self._to_core_seconds(_SWEEP_OPERATIONS)
        settings = {"layers": encoder.trained_layer_count, "epochs": epochs}
        return Candidate(replace(options, settings=settings, folds=0), seconds)

    def _estimate_layer_seconds(
        self, encoder: EncoderSize, pass_count: float, overhead_width: int = _INFERENCE_OVERHEAD
    ) -> float:
        """`pass_count` counts the forward passes of one token through one layer."""
        operations = 24 * encoder.hidden_size * (encoder.hidden_size + overhead_width) * pass_count
        return operations / self.machine.encoder_flops

    def _estimate_loading_seconds(self, encoder: EncoderSize) -> float:
        operations = 24 * encoder.hidden_size**2 * encoder.layer_count * _LOADING_TOKEN_COUNT
        return self._to_core_seconds(operations)

    def _to_core_seconds(self, operations: float) -> float:
        return operations / self.machine.core_flops


def _get_default(name: str) -> int:
    """Return the default of a hyperparameter of `transformer`."""
    from harness.models.transformer.architecture import PretrainedTransformer  # Imports torch.

    return int(PretrainedTransformer.space[name].default)
