"""The pages, and their tables in other formats."""

import base64
import html
import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from commands import ROOT, in_process, opelab, results
from made_cells import NASTY, cell

from opelab.cli import main
from opelab.experiments.folder.layout import FolderError, SweepFolder
from opelab.report import exports, latex, markdown, paper
from opelab.report.contents import contents
from opelab.report.layout import comparisons
from opelab.report.pages import sweep_page


def images(page):
    found = re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', page)
    return [" ".join(ElementTree.fromstring(base64.b64decode(x)).itertext()) for x in found]


def test_folders_and_mlflow_give_the_same_report(tmp_path, monkeypatch):
    sweep = ("policy_pair=tg0_tg2,tg1_tg2,tg0_tg1", "estimator=naive,wis,wdr", "q=[fqe]")
    small = ("env.stochastic_rewards=true", "n_seeds=3", "n_episodes=16", "intervals=true")
    command = "run", "-m", *sweep, *small, "hydra.sweep.dir=a"
    done = in_process(tmp_path, *command, with_mlflow=True, check=True)
    assert done.stdout.count("Rank correlation  ") == 1  # tg1_tg2 has another log
    assert done.stdout.count("Intervals: ") == 3
    naive = [row for row in results(tmp_path / "a") if row["estimator"] == "naive"]
    assert len({(x["policy_pair.behavior"], x["seed"], x["estimate"]) for x in naive}) == 2 * 3

    query = ("--mlflow", "params.env = 'toygraph'")
    opelab(tmp_path, "report", *query, "--figures", "new/figures", check=True)
    page = (tmp_path / "report.html").read_text()
    assert page == (tmp_path / "a/report.html").read_text()
    assert page.count("<pre>") == 3 * (1 + 1 + 3 + 3)  # ranking, league, errors and intervals
    assert "wdr_fqe" in images(page)[0]
    assert not re.search(r"<script|https?://", page)
    assert sorted(path.name for path in (tmp_path / "new/figures").iterdir()) == [
        f"{name}.{kind}"
        for name in ("bias-against-variance", "error-against-runtime", "mse-against-policy-pair")
        for kind in ("pdf", "png")
    ]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    assert in_process(tmp_path, "report", "--mlflow", "params.env = 'none'").returncode == 2


def test_a_folder_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / "moved").mkdir()
    (tmp_path / "moved/sweep.json").symlink_to(tmp_path / "nowhere")
    done = in_process(tmp_path, "report", ".")
    assert done.returncode == 2
    assert "cannot read moved/sweep.json" in done.stderr


def test_a_sweeps_page_does_not_load_matplotlib():
    code = (
        "import sys; from made_cells import cell; from opelab.report.pages import sweep_page\n"
        "assert '<img' in sweep_page([cell('is', [1, 2])])\n"
        "assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "tests", check=True)


def test_labels_stay_text():
    cells = [cell(NASTY, [1, 2], {"env": NASTY, "env.x": x}) for x in (NASTY, "b")]
    page, (comparison, _) = sweep_page(cells), comparisons(cells)
    assert "<script" not in page
    assert html.escape(NASTY) in page
    assert "=<script>$x$" in images(page)[0]
    assert r"\input" not in latex.render(comparison)
    assert r"\$x\$ \& \textbackslash{}input\{a\}\textbar{}" in latex.render(comparison)
    assert latex.escape("é--λ日") == r"\'{e}-{}-$\lambda${[U+65E5]}"
    assert exports.as_csv(comparison).splitlines()[1].startswith("'=")
    assert r"\<script\>\$x\$" in markdown.render(comparison)


def test_tables_and_rows_are_in_numeric_order():
    cells = [
        cell("magic_fqe", [1], {"n_episodes": size, "estimator.J": steps})
        for size in (128, 16)
        for steps in ("auto", 10, 2)
    ]
    small, _ = comparisons([*cells, cell("fqe", [1], {"n_episodes": 16})])
    assert small.title.endswith("n_episodes=16")
    assert [name for name, _ in small.grids[0].rows] == ["FQE", "FQE J=2", "FQE J=10", "FQE J=auto"]


def test_only_a_mismatch_that_is_infinite_is_called_so():
    auto = cell("auto", [1])
    auto.trials[0].diagnostics.update(mismatch=256, log10_mismatch=2.41, unsupported_mass=0)
    assert comparisons([auto])[0].facts.endswith("Mismatch M 256 (log10 2.41)")


def test_latex_has_errors_and_says_what_its_marks_mean():
    text = latex.render(*comparisons([cell("is", [1, 3]), cell("wis", [1, None])]))
    assert r"\usepackage{booktabs,graphicx}" in text.splitlines()[0]
    assert r"IS & \textbf{5.0e0}\,{\scriptsize$\pm$\,4e0} \\" in text
    assert r"WIS & 1.0e0$^*$ \\" in text
    assert re.search(r"caption.*standard error over 2 seeds \(0 to 1\).*Bold: .*Star: ", text)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on the PATH")
@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
def test_latex_compiles_and_fits_the_page(tmp_path, columns):
    odd = [NASTY, '[a_b%c#^~"`--!`*', "très_long_" * 30, "日本語😀Ωą\0", "*"]
    sweeps = [
        [cell(name, [1, 300]) for name in paper.figures(8)],
        [cell("magic_fqe", [1, None], {"estimator.J": steps}) for steps in range(80)],
        [
            cell(name, [-i, 2], {"policy_pair.target": x}, i, [(0, 1), (1, 9)])
            for name in odd
            for i, x in enumerate(odd)
        ],
    ]
    tables = [
        x for one in map(contents, sweeps) for x in one.by_problem + one.league + one.rankings
    ]
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[{columns}]{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}"
        + "".join(f"\n{latex.render(table)}" for table in tables)
        + r"\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-draftmode", "paper.tex"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True, stdin=subprocess.DEVNULL)
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert not re.findall("Overfull.*|Float too large.*|Missing character.*", log)


def test_a_page_for_logs(tmp_path):
    log = shutil.copy(ROOT / "examples/support.csv", tmp_path / "<b>.csv")
    done = in_process(tmp_path, "evaluate", log, "--report", "--json", check=True)
    page = (tmp_path / "evaluation.html").read_text()
    assert html.escape(json.loads(done.stdout)["diagnostics"]["reason"], quote=False)[:20] in page
    assert "<b>" not in page
    assert len(images(page)) == 5
    targets = ("--target", "uniform", "--target", "new=columns:target_prob_", "--estimator", "fqe")
    in_process(tmp_path, "evaluate", log, *targets, "--report", "two.html", check=True)
    assert "new - uniform" in (tmp_path / "two.html").read_text()
    assert opelab(tmp_path, "evaluate", log, "--report", log).returncode == 2  # not over a log
    assert main(["evaluate", str(log), "--estimator=wis", f"--report={log}/page.html"]) == 2


def test_format_1_keeps_opening(tmp_path):
    stored = ROOT / "tests/data/sweep_format_1"
    (old,) = SweepFolder(stored).cells()
    assert (old.name, old.settings["env"], len(old.estimates)) == ("wdr_fqe", "toygraph", 2)
    assert "lacks 1 of its 2 jobs" in in_process(tmp_path, "report", stored).stdout


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "sweep.json").write_text('{"format": 99}')
    with pytest.raises(FolderError, match="upgrade opelab"):
        SweepFolder(tmp_path)
