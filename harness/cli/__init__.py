"""The command line: argument parsing and display. A command imports the API only when it runs."""

import atexit
import gc

import click

from harness.cli import (
    comparison,
    deployment,
    error_analysis,
    importing,
    models,
    plugins,
    resources,
    results,
    sweeps,
    tasks,
    transfer,
)
from harness.cli.common import shared_options
from harness.cli.parsing import StrictGroup


@click.group(
    cls=StrictGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="sharedtask-harness")
@shared_options
def main(**_: object) -> None:
    """Tune, log and rank text classifiers on a shared task. Try: harness sweep --task demo"""
    # Libraries create about a million permanent objects. With the default threshold of 700, and
    # again at exit, the garbage collector spends seconds on scanning them.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


for _module in (
    sweeps,
    transfer,
    results,
    comparison,
    error_analysis,
    models,
    deployment,
    importing,
    tasks,
    resources,
    plugins,
):
    for _command in _module.COMMANDS:
        main.add_command(_command)
