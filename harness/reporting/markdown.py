"""The Markdown elements of the pages. An element without content renders as an empty string."""

import html
import re

from harness.reporting.formatting import TextTable
from harness.utils.console import escape_control_characters

SIGNATURE = "`harness leaderboard` writes this page from the records in `results/`."
EMPTY_PAGE = "# Leaderboard\n\nNo results yet. `harness sweep --task NAME` adds some.\n"


def is_generated(text: str) -> bool:
    """Whether `text` is blank or is a page that the harness wrote."""
    return SIGNATURE in text or text.strip() in ("", EMPTY_PAGE.strip())


def escape_markdown(text: str) -> str:
    """Escape Markdown and HTML syntax, and collapse whitespace so that `text` fits a table cell."""
    escaped = re.sub(
        r"[\\`*_\[\]|~$#]", r"\\\g<0>", escape_control_characters(" ".join(text.split()))
    )
    return html.escape(escaped, quote=False)


def join_blocks(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))


def render_section(heading: str, *blocks: str) -> str:
    body = join_blocks(*blocks)
    return body and f"## {heading}\n\n{body}"


def render_table(table: TextTable) -> str:
    if not table.rows:
        return ""
    header, *rows = (
        f"| {' | '.join(map(escape_markdown, cells))} |" for cells in [table.header, *table.rows]
    )
    alignments = (
        "--:|" if table.is_numeric(index) else "---|" for index in range(len(table.header))
    )
    return "\n".join([header, "|" + "".join(alignments), *rows])


def render_shell_block(commands: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", commands))])
    return commands and f"{fence}sh\n{commands}\n{fence}"
