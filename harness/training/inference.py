"""Batched prediction."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import torch
from torch import Tensor, nn

from harness.nn.kernels.arithmetic import FloatArray, IndexArray
from harness.training import runtime
from harness.training.batching import make_sorted_batches
from harness.training.outputs import OutputLayout

_MIN_BATCHES_PER_THREAD = 2


@torch.no_grad()
def predict_in_batches(
    network: nn.Module,
    collate: Callable[[IndexArray], object],
    lengths: Sequence[int] | IndexArray,
    batch_size: int,
    layout: OutputLayout,
    max_thread_count: int = 1,
) -> FloatArray:
    """Run a network in evaluation mode on length-sorted batches.

    Args:
        network: Maps a batch to its logits.
        collate: Builds the input of `network` from a batch's example indices.
        lengths: The token count of each example.
        batch_size: The maximum number of examples per batch.
        layout: The layout of the logits.
        max_thread_count: The number of batches that may run at once. It changes no result. Above
            1, the caller must have entered `runtime.use_deterministic_settings`.

    Returns:
        Probabilities of shape (n_examples, n_labels), in the order of `lengths`.
    """
    network.eval()
    logits = torch.empty(len(lengths), layout.total_output_count, dtype=torch.float32)
    batches = make_sorted_batches(lengths, batch_size)
    thread_count = min(max_thread_count, len(batches) // _MIN_BATCHES_PER_THREAD)
    if thread_count > 1:
        outputs = _run_in_threads(network, collate, batches, thread_count)
    else:
        outputs = (network(collate(batch)) for batch in batches)
    for batch, output in zip(batches, outputs, strict=True):
        logits[batch] = output.cpu()
    return layout.to_probabilities(logits).numpy()


def _run_in_threads(
    network: nn.Module,
    collate: Callable[[IndexArray], object],
    batches: list[IndexArray],
    thread_count: int,
) -> Iterator[Tensor]:
    """Yield each batch's logits. Threads share no network, since `forward` may set attributes."""
    thread_state = threading.local()

    def initialize_thread() -> None:
        thread_state.network = deepcopy(network)

    def run_batch(batch: IndexArray) -> Tensor:
        with torch.no_grad(), runtime.use_deterministic_settings():  # Partly thread-local.
            return thread_state.network(collate(batch))

    with ThreadPoolExecutor(thread_count, initializer=initialize_thread) as executor:
        yield from executor.map(run_batch, batches)
