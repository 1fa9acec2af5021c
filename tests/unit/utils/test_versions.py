import platform

import numpy as np

from harness.utils import versions


def test_an_absent_distribution_is_omitted(monkeypatch):
    monkeypatch.setattr(versions, "_DISTRIBUTIONS", ("absent-distribution", "numpy"))
    assert versions.get_library_versions.__wrapped__() == {
        "python": platform.python_version(),
        "numpy": np.__version__,
    }
