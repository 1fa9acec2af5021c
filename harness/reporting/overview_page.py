"""Renders `leaderboard.md`: an overview of all tasks, and each task's ranking."""

from urllib.parse import quote

from harness.reporting import plots, tables
from harness.reporting.markdown import (
    EMPTY_PAGE,
    SIGNATURE,
    escape_markdown,
    join_blocks,
    render_table,
)
from harness.reporting.summary import summarize_leaderboard, summarize_ranking
from harness.reporting.tables import SELECTED_MARK, TIE_GUARANTEE, TIE_MARK
from harness.reporting.task_page import FILE_NAME, render_data_notes, render_task_title
from harness.results.leaderboard import Leaderboard

_GUIDE = f"""\
## How to read this page

- **{SELECTED_MARK}** marks the recommended system, which `predict` uses. No test label selects \
it. It is the best by **CV**, the mean over cross-validation folds of the training split, unless a \
system without folds beats that one by more than one paired standard error on **Adjusted \
validation**: the validation score, less the benefit of choosing the epoch, trial, weights and \
thresholds there.
- **Test** is the mean over seeds, and sets the rank. Its **95% interval** covers the seeds \
and the sample of test items.
- **{TIE_MARK}** marks a row that a paired test, with Holm's correction, cannot tell apart \
from the top one. {TIE_GUARANTEE}
- An **effect** is the score with pretrained vectors minus that with learnt embeddings, with its \
95% interval. The pooled effect is the mean over the cross-validated architectures.
- **Place** is the rank as an additional team in the competition. *Published* rows are quoted.
- **Texts/s** is the prediction speed on one core. **MB** is the size of the weights, word \
vectors and encoders in the model's export."""


def render_overview_page(leaderboards: list[Leaderboard]) -> str:
    if not leaderboards:
        return EMPTY_PAGE
    image = f"![{plots.EFFECTS_CAPTION}](results/{plots.EFFECTS_NAME}.png)"
    return join_blocks(
        "# Leaderboard",
        render_table(tables.build_overview_table(leaderboards)),
        image if plots.filter_by_contrasts(leaderboards) else "",
        *map(_render_task_section, leaderboards),
        _GUIDE,
        f"{SIGNATURE}\n",
    )


def _render_task_section(leaderboard: Leaderboard) -> str:
    path = f"results/{quote(leaderboard.task.name)}/{FILE_NAME}"
    return join_blocks(
        f"## {render_task_title(leaderboard)}",
        escape_markdown(summarize_ranking(leaderboard) or summarize_leaderboard(leaderboard)),
        render_table(tables.build_compact_ranking_table(leaderboard)),
        render_data_notes(leaderboard),
        f"[Per-class scores, commands and plots]({path})",
    )
