"""Commands for plugin authors: `new architecture` and `check`."""

from typing import TYPE_CHECKING, Any

import click

import harness
from harness.cli.common import CommandOutput, define_command

if TYPE_CHECKING:
    from harness.storage.workspace import Workspace


@define_command("architecture")
@click.argument("name")
def new_architecture(name: str, workspace: "Workspace") -> CommandOutput:
    """Write a working architecture to start from."""
    from harness.cli import display

    path = harness.new_architecture(name, workspace=workspace)
    name = path.stem.replace("_", "-")
    steps = f"harness check {name}\n  harness sweep --task demo --arch {name}"
    return CommandOutput(
        {"name": name, "file": str(path)},
        lambda: display.print_line(f"Wrote {path}. Next:\n  {steps}"),
    )


@define_command()
@click.argument("arch")
def check(**arguments: Any) -> CommandOutput:
    """Run the contract suite on an architecture."""
    from harness.cli import display

    passed_checks = harness.check(**arguments)
    return CommandOutput(
        passed_checks,
        lambda: display.print_line("\n".join(f"passed: {name}" for name in passed_checks)),
    )


COMMANDS = [click.Group("new", [new_architecture], help="Create a plugin."), check]
