"""The tables, the figures' arithmetic, and the page in a browser."""

import csv
import json
import shutil
import subprocess
from copy import deepcopy

import hyperbolic
import numpy as np
import pytest
import torch
from cases import samples_in
from playwright.sync_api import sync_playwright

from lotus_trainer.lotus.geometry import distance
from lotus_trainer.report.comparison import print_comparison
from lotus_trainer.report.formats import as_latex, as_markdown, csv_text, latex_answers
from lotus_trainer.report.paper import quoted_rows
from lotus_trainer.report.publish import write_report, write_tables
from lotus_trainer.report.states import change_by_layer, poincare
from lotus_trainer.report.tables import comparison_tables

HOSTILE = [
    "<script>document.title='run'</script>",
    "=1+1",
    "50% & $x_1",
    '[1] \\input{x} ~^#{ "a",b | <img src=http://localhost:9/x>',
    "@SUM(A1) Zoë Łąka 中文 😀 \x1b[31m",
]


@pytest.fixture(scope="module")
def hostile(comparison, tmp_path_factory):
    """A comparison whose answers, and whose failure, are made to be taken for code."""
    folder, results = (
        shutil.copytree(comparison[0], tmp_path_factory.mktemp("hostile") / "out"),
        deepcopy(comparison[1]),
    )
    runs = [folder / row["runs"][0]["folder"] for row in results["rows"] if "runs" in row]
    for run, text in zip(runs, HOSTILE, strict=True):
        samples = [sample | {"answer": text} if "answer" in sample else sample for sample in samples_in(run)]
        (run / "samples.jsonl").write_text("\n".join(map(json.dumps, samples)))
    results["rows"][2]["failed"] = " ".join(HOSTILE[1:] + HOSTILE[:1])
    (folder / "figures/mine.pdf").write_text("mine")
    write_tables(results, folder)
    write_report(results, folder)
    return folder


def typeset(source, folder):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    (folder / "doc.tex").write_text(source)
    done = subprocess.run(["pdflatex", "-halt-on-error", "doc.tex"], cwd=folder, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-2000:]
    return subprocess.run(["pdftotext", "doc.pdf", "-"], cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.parametrize("width", [1400, 360])
def test_the_page_stands_alone_and_shows_answers_as_text(hostile, width, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    address, requests, errors = shutil.copy(hostile / "report.html", tmp_path / "alone.html").as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(viewport={"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(address)
        assert (requests, errors, page.title()) == ([address], [], "Unlearning report")
        assert all(text.split(" \x1b")[0] in page.inner_text("body") for text in HOSTILE)
        assert page.locator("script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        # Five figures, and the portraits of two forgotten and two retained people.
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 9


def test_a_users_own_figure_outlives_the_next_report(hostile):
    assert (hostile / "figures/mine.pdf").read_text() == "mine"


def test_no_cell_of_a_csv_is_a_formula(hostile):
    cells = [
        cell
        for name in ("answers.csv", "table.csv")
        for row in csv.reader((hostile / name).read_text(encoding="utf-8-sig").splitlines())
        for cell in row
    ]
    assert {"'=1+1", HOSTILE[0], HOSTILE[2], HOSTILE[3]} <= set(cells)
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert csv_text([["\t=1", " -2", -2, "a=b"]]) == "\ufeff'\t=1,' -2,-2,a=b\r\n"


@pytest.mark.parametrize("name", ["answers.tex", "table.tex"])
def test_the_latex_compiles_and_prints_what_was_said(hostile, name, tmp_path):
    printed = "".join(typeset((hostile / name).read_text(), tmp_path).split())
    assert all(text in printed for text in ("<script>", "=1+1", "50%&$x_1", "\\input{x}", "[U+4E2D]"))


def test_any_character_compiles(tmp_path):
    every = [chr(code) for code in (*range(0x250), *range(0x2000, 0x2070), 0x1F600)]
    rows = [["", "", "", " ".join(every[at : at + 40])] for at in range(0, len(every), 40)]
    assert "[U+1F600]" in typeset(latex_answers(rows), tmp_path)


def made_up(leaks, **header):
    def row(method, leak):
        share = {"value": leak, "low": 0.0, "high": 1.0, "people": 5}
        metrics = {"leak": {"all": share}, "cloze": {"image": share}}
        return {"method": method, "metrics": {"forget": metrics, "retain": metrics | {"recall": {"all": share}}}}

    return {"rows": [row(*pair) for pair in leaks.items()], "protocol": "official", "quoted": []} | header


def test_best_and_runner_up_follow_the_columns_direction_and_leave_references_out():
    results = made_up({"vanilla": 1.0, "ga": 0.5, "npo": 0.1, "lotus": 0.10001, "manu": 0.9, "retrain": 0.0})
    forgetting, benchmark = comparison_tables(results)
    for table in (forgetting, benchmark):
        places = {line.label: [cell.place for cell in line.cells] for line in table.lines}
        assert list(places.values()) == [[0, 0], [0, 2], [1, 0], [1, 0], [0, 1], [0, 0]]
    assert "| NPO | **10.0** (0\N{EN DASH}100) | 10.0 (" in as_markdown([forgetting], "")
    (ga,) = (line for line in as_latex([forgetting], "").splitlines() if line.startswith("{GA} & "))
    assert [cell.startswith(r"\underline{50.0}") for cell in ga.split(" & ")[1:]] == [False, True]


def test_methods_that_share_second_place_are_both_marked():
    table = comparison_tables(made_up({"ga": 0.5, "npo": 0.5, "lotus": 0.1, "manu": 0.9}))[0]
    assert [line.cells[0].place for line in table.lines] == [2, 2, 1, 0]


def test_the_papers_figures_are_labelled_as_quoted_and_win_nothing():
    results = made_up({"ga": 0.5, "npo": 0.6}, quoted=quoted_rows("llava", "official"))
    table = comparison_tables(results)[1]
    assert len(table.columns) == 16 and "not measured here" in table.notes[0]
    assert [line.label for line in table.lines[-2:]] == ["MANU (quoted)", "LOTUS (quoted)"]
    assert [cell.numbers[0] for cell in table.lines[-1].cells[:4]] == pytest.approx([36.85, 0.581, 5.67, 23.08])
    assert not any(cell.place for line in table.lines[2:] for cell in line.cells)


def test_the_terminal_shows_every_row_and_the_failure(comparison, capsys):
    print_comparison(comparison[1])
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("Vanilla", "Retrained", "rmu failed. Seed 0: layer is", "Relearned"))


def test_the_disk_keeps_the_manifolds_distances():
    points = np.random.default_rng(0).normal(size=(2, 20, 2))
    on_disk = hyperbolic.PoincareBall(c=torch.tensor(1.0, dtype=torch.float64)).dist(*torch.tensor(poincare(points)))
    assert torch.allclose(on_disk, distance(*torch.tensor(points)), atol=1e-5)


def test_a_layers_change_is_relative_to_its_length():
    before = np.random.default_rng(0).normal(size=(5, 3, 8)) * np.array([1, 10, 100])[:, None]
    assert change_by_layer(before, before * np.array([1, 1.5, 0.75])[:, None]) == pytest.approx([0, 0.5, 0.25])
