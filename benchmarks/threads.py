"""Times one fit of each multithreaded family on one thread and on all cores."""

import json
import os
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory

from benchmarks.common import CPU_COUNT, create_parser, measure_medians, print_header, print_row

CASES = {
    "transformer": ["--arch", "transformer", "--set", "epochs=1", "--task", "demo"],
    "lstm-scratch": ["--arch", "lstm-scratch", "--set", "epochs=1", "--task", "C"],
}


def measure_fit(arguments: list[str], thread_count: int) -> float:
    """Return the seconds until the last epoch's end. The cache of frozen layers is disabled."""
    environment = os.environ | {"OMP_NUM_THREADS": str(thread_count), "HARNESS_CACHE_GB": "0"}
    with TemporaryDirectory() as workspace:
        command = [sys.executable, "-P", "-m", "harness", "train", *arguments]
        command += ["--json", "--workspace", workspace]
        output = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    return json.loads(output)["epochs"][-1]["seconds"]


def compare_thread_counts(arguments: list[str]) -> dict[str, float]:
    single, multiple = (measure_fit(arguments, count) for count in (1, CPU_COUNT))
    return {"single": single, "multiple": multiple, "ratio": single / multiple}


def main() -> None:
    run_count = create_parser(__doc__).parse_args().runs
    print_header("Architecture", "One thread", "All cores", "Times as fast")
    for name, arguments in CASES.items():
        medians = measure_medians(partial(compare_thread_counts, arguments), run_count)
        print_row(name, *(f"{value:.1f}" for value in medians.values()))


if __name__ == "__main__":
    main()
