"""ULMFiT's network without pretraining: all layers train from the start, at the same rate."""

from harness import AWDLSTM, IMBALANCE


class LSTMScratch(AWDLSTM):
    uses_language_model = False
    gradual_unfreezing = False
    layer_lr_divisor = 1.0
    space = {**AWDLSTM.space, "imbalance": IMBALANCE}
