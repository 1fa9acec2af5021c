"""The names of the devices that a model can run on."""

from typing import Literal

DeviceType = Literal["cpu", "cuda", "mps"]

DeviceOption = Literal["auto", DeviceType]
"""What a user can request. With "auto", each architecture runs where it is known to be faster."""
