"""A pretrained Hugging Face encoder, mean pooling and a linear head."""

from torch import Tensor

from harness import PretrainedTransformer


class Transformer(PretrainedTransformer):
    @staticmethod
    def pool_states(states: Tensor, mask: Tensor) -> Tensor:
        return (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
