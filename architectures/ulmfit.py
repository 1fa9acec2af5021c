"""ULMFiT: a pretrained AWD-LSTM, fine-tuned with a Gaussian prior centered on its weights."""

from harness import AWDLSTM, IMBALANCE, Parameter, Range


class ULMFiT(AWDLSTM):
    uses_language_model = True
    gradual_unfreezing = True
    layer_lr_divisor = 2.6
    space = {
        **AWDLSTM.space,
        "lr": Parameter(1e-2, Range(2e-3, 3e-2, log=True), (3e-3, 1e-2), allowed=Range(0)),
        "prior": Parameter(0.0, (0.0, 0.1, 1.0, 10.0), (0.0, 1.0), allowed=Range(0)),
        "imbalance": IMBALANCE,
    }
