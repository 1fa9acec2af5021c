import os
import subprocess
import sys

import torch

from harness.training import runtime


def test_the_callers_float32_precision_is_overridden_and_then_restored():
    cudnn = torch.backends.cudnn
    initial = (cudnn.conv.fp32_precision, torch.backends.mkldnn.matmul.fp32_precision)
    with torch.backends.flags(fp32_precision="tf32"):
        with runtime.use_deterministic_settings():
            assert cudnn.conv.fp32_precision == cudnn.rnn.fp32_precision == "ieee"
            assert cudnn.deterministic
        assert torch.backends.fp32_precision == cudnn.conv.fp32_precision == "tf32"
    assert (cudnn.conv.fp32_precision, torch.backends.mkldnn.matmul.fp32_precision) == initial
    assert cudnn.allow_tf32
    assert not cudnn.deterministic


def test_the_callers_cuda_matmul_precision_is_overridden(request):
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(lambda: setattr(matmul, "fp32_precision", "none"))
    matmul.fp32_precision = "tf32"
    with runtime.use_deterministic_settings():
        assert matmul.fp32_precision == "ieee"
    assert matmul.fp32_precision == "tf32"


def test_a_function_compiles_without_a_writable_cache_directory(tmp_path):
    for name in ("__pycache__", "cache"):
        (tmp_path / name).touch()
    script = tmp_path / "script.py"
    script.write_text(
        "from harness.utils.compilation import compile_function\n"
        "add_one = compile_function(lambda value: value + 1)\n"
        "print(add_one(1), add_one.stats.cache_path)\n"
    )
    variables = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "cache")
    )
    output = subprocess.check_output([sys.executable, script], env=os.environ | variables)
    assert output.split() == [b"2", b"None"]
