import shutil
import subprocess

import pytest

from harness.reporting.columns import list_column_names
from harness.reporting.latex import render_latex


def test_user_text_is_escaped(markup_leaderboard):
    latex = render_latex([markup_leaderboard])
    assert r"50\% \& \$\_\textasciicircum{}\{\#\} \textasciitilde{}\textbackslash{}" in latex
    assert not set("|`<>") & set(latex)


def test_best_score_of_each_chosen_column_is_bold(compared_leaderboard):
    latex = render_latex([compared_leaderboard], ["test_recall:a", "cv_score", "seeds"])
    assert r"\begin{tabular}{lrrr}" in latex
    assert r"System & Test recall of a & CV accuracy & Seeds \\" in latex
    assert r"cnn/learnt & \textbf{0.900} & 0.770 & 5 \\" in latex
    assert r"cnn/glove$^{\star}$ & 0.750 & \textbf{0.810} & 5 \\" in latex


@pytest.mark.parametrize(("column", "has_tie_mark"), [("test_score", True), ("val_score", False)])
def test_caption_explains_only_the_marks_in_the_table(
    build_record, build_leaderboard, column, has_tie_mark
):
    leaderboard = build_leaderboard(build_record("top", 180), build_record("near", 179))
    table, caption = render_latex([leaderboard], [column]).split(r"\caption")
    assert (r"near$^{\dagger}$" in table) == has_tie_mark
    assert (r"$^{\dagger}$~Not significantly different" in caption) == has_tie_mark
    assert r"$^{\star}$~Selected on adjusted validation." in caption


def test_several_tasks_start_with_a_table_of_systems_by_tasks(build_record, build_leaderboard):
    first = build_leaderboard(build_record("x", 180), build_record("y", 120))
    second = build_leaderboard(build_record("y", 140, test=None), name="U")
    table = render_latex([first, second]).split(r"\end{table*}")[0]
    assert r"System & Test & Validation \\" in table
    assert r"x & \textbf{0.900}\rlap{$^{\star}$} & -- \\" in table
    assert r"y & 0.600 & \textbf{0.700}\rlap{$^{\star}$} \\" in table


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_tables_compile_with_only_booktabs(
    markup_leaderboard, compared_leaderboard, build_record, build_leaderboard, tmp_path
):
    curves = build_leaderboard(build_record("a_b", size=100), name="with_curves")
    leaderboards = [markup_leaderboard, compared_leaderboard, curves]
    body = render_latex(leaderboards) + render_latex(leaderboards, list_column_names(leaderboards))
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(preamble + body + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert (tmp_path / "paper.pdf").exists()


def test_marks_are_on_the_tested_metric(build_record, build_leaderboard):
    records = [build_record("top", 180), build_record("near", 179)]
    leaderboards = [build_leaderboard(*records, name=name) for name in "AB"]
    latex = render_latex(leaderboards, ["test_score", "test_recall:a"])
    line = next(line for line in latex.splitlines() if line.startswith("near"))
    assert [r"\dagger" in cell for cell in line.split(" & ")] == [False, True, False, True, False]
