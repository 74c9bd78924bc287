"""What charts show, where their marks land, and the files of `opelab report --figures`."""

import io
import itertools
import math
import re
from xml.etree import ElementTree

import matplotlib
import pytest
from commands import ROOT, in_process
from hypothesis import example, given
from hypothesis import strategies as st
from made_cells import NASTY, cell
from PIL import Image

from opelab.report import paper
from opelab.report.plots import svg
from opelab.report.plots.figures import figure_files
from opelab.report.plots.styles import BUILT_IN, styles
from opelab.report.plots.sweeps import sweep_charts

STORED = ROOT / "tests/data/sweep_format_1"


def chart(cells, title):
    (found,) = (one for one in sweep_charts(cells) if one.title == title)
    return found


def texts(chart):
    """Each one's words and place, as drawn."""
    found = ElementTree.fromstring(svg.render(chart)).iterfind("{*}text")
    return [(one.text, float(one.get("x")), float(one.get("y"))) for one in found]


def markers(chart, name):
    root = ElementTree.fromstring(svg.render(chart))
    own = f"{{*}}defs/{{*}}polygon[@stroke='{BUILT_IN[name].colour}']"
    links = [f"#{one.get('id')}" for one in root.iterfind(own)][1:]  # the first is the legend's
    uses = (one for one in root.iterfind("{*}use") if one.get("href") in links)
    return [(float(one.get("x")), float(one.get("y"))) for one in uses]


def test_marks_lie_at_their_labels_and_exact_ones_off_the_axis():
    estimates = {2: [1e-16], 4: [0.1], 8: [1], 16: [None]}
    found = chart([cell("fqe", x, {"h": h}) for h, x in estimates.items()], "MSE against h")
    across = {text: x for text, x, _ in texts(found)}
    heights = {text: y - 2.6 for text, _, y in texts(found)}
    expected = zip(("2", "4", "8", "16"), ("exact", "0.01", "1", "none"), strict=True)
    for place, (h, mse) in zip(markers(found, "fqe"), expected, strict=True):
        assert place == pytest.approx((across[h], heights[mse]), abs=0.2)
    assert heights["exact"] > heights["0.01"] > heights["1"] > heights["none"]


def test_exact_cells_alone_get_no_made_up_axis():
    found = chart([cell(name, [0, 0]) for name in ("fqe", "mdp")], "MSE by estimator")
    assert {text for text, *_ in texts(found)} == {"fqe", "mdp", "exact", "MSE"}


@given(st.lists(st.floats(1e-9, 1e150), min_size=1, max_size=3))
@example([1.1, 1.2])
@example([3, 20])
@example([1.3e154])
def test_a_log_axis_has_two_labels(errors):
    cells = [cell("x" * 99 + str(i), [x]) for i, x in enumerate(errors)]
    cells += [cell("fqe", [0]), cell("is", [None])]  # with their bands, little room is left
    labels = [text for text, *_ in texts(chart(cells, "MSE by estimator"))]
    assert len({float(text) for text in labels if text[0].isdigit()}) >= 2


@pytest.mark.parametrize(
    "values",
    [
        [0, 2, 10, "auto"],
        [-1, 0.5, 16, math.inf, [-1, 3], [2, math.inf], [10], "auto", None],
        ["table5", "table10"],
        [0, 1, 10, 1000],
        [1e-5, 0.002, 0.1],
    ],
)
def test_swept_values_are_in_order(values):
    cells = [cell("ih", [i + 1], {"estimator.J": x}) for i, x in enumerate(values)]
    found = chart(cells[1::2] + cells[::2], "MSE against estimator.J")
    (series,) = found.series
    assert [x.value for x in series.points] == [(i + 1) ** 2 for i in range(len(values))]
    assert sorted(markers(found, "ih")) == markers(found, "ih")


def test_an_estimator_looks_the_same_everywhere_and_like_no_other():
    names = [*BUILT_IN, *(f"mine{i}" for i in range(12))]
    looks = styles(names)
    assert set(paper.figures(8)) < set(BUILT_IN)
    assert len({(x.shape, x.fill) for x in looks.values()}) == len(names)
    assert len({x.colour for x in looks.values()}) == len(names)
    for chosen in (["wis", "mine0"], ["fqe", "mine0", "wis"]):
        charts = sweep_charts([cell(x, [h, 1], {"h": h}) for x in chosen for h in (1, 2)])
        assert len(charts) == 3
        assert all(x.style == looks[x.label] for one in charts for x in one.series)


def test_many_estimators_are_split_and_none_is_dropped():
    charts = sweep_charts([cell(name, [h], {"h": h}) for name in BUILT_IN for h in (1, 2)])
    panels = [one.series for one in charts if one.title == "MSE against h"]
    assert sorted(series.label for panel in panels for series in panel) == sorted(BUILT_IN)
    assert max(map(len, panels)) <= 8


def test_estimators_without_a_swept_setting_are_in_every_panel():
    cells = [cell("fqe", [n], {"n_episodes": n}) for n in (16, 8)]
    for n, steps in itertools.product((16, 8), (2, 5)):
        cells.append(cell("magic_fqe", [1], {"n_episodes": n, "estimator.J": steps}))
    charts = [one for one in sweep_charts(cells) if one.title.startswith("MSE against")]
    found = [
        (one.heading, x.is_level, [point.value for point in x.points])
        for one in charts
        for x in one.series
        if x.label == "fqe"
    ]
    assert found == [
        ("estimator.J=2", False, [64, 256]),
        ("estimator.J=5", False, [64, 256]),
        ("n_episodes=8", True, [64]),
        ("n_episodes=16", True, [256]),
    ]
    assert len(charts) == 4


def test_a_chart_of_estimators_without_a_swept_setting_is_drawn_once():
    cells = [cell(f"dr_q{q}", [n], {"n": n}) for q in range(8) for n in (1, 2)]
    cells += [cell("magic_fqe", [n], {"n": n, "estimator.J": j}) for n in (1, 2) for j in (2, 5)]
    headings = [one.heading for one in sweep_charts(cells) if one.title == "MSE against n"]
    assert headings == ["dr", "estimator.J=2, magic", "estimator.J=5, magic"]


def test_a_line_that_has_another_setting_at_some_values_is_drawn_for_each():
    cells = [cell("mine", [1], {"estimator.kind": "a"})]
    cells += [cell("mine", [1], {"estimator.kind": "b", "estimator.size": x}) for x in (2, 5)]
    charts = [one for one in sweep_charts(cells) if one.title == "MSE against estimator.kind"]
    assert [one.heading for one in charts] == ["estimator.size=2", "estimator.size=5"]


def test_crowded_hybrids_are_split_by_direct_method():
    methods = ("fqe", "mdp", "reg", "tree")
    cells = [cell(f"magic_{q}", [1], {"estimator.J": j}) for q in methods for j in (2, 5)]
    cells += [cell(name, [1]) for name in ("fqe", "wis", *(f"wdr_{q}" for q in methods))]
    charts = [one for one in sweep_charts(cells) if one.title == "MSE against estimator.J"]
    shown = {one.heading: [series.label for series in one.series] for one in charts}
    assert list(shown) == [f"q={q}" for q in methods]
    assert shown["q=fqe"] == ["magic_fqe", "fqe", "wdr_fqe", "wis"]
    assert shown["q=reg"] == ["magic_reg", "wdr_reg", "wis"]


def test_figures_fit_a_column_whatever_the_names():
    names = [NASTY + "$", "日本\0" * 60]
    paths = ["../A/", "a", "x" * 300]
    cells = [cell(x, [h], {"h": h, "p": p}) for x in names for h in (1, 2) for p in paths]
    charts = [one for one in sweep_charts(cells) if one.title == "MSE against h"]
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "pdf.fonttype": 3}):
        files = dict(figure_files(charts))
    assert len(files) == 2 * len(paths)
    for name, contents in files.items():
        assert re.fullmatch(r"[a-z][a-z0-9-]{,110}\.(pdf|png)", name)
        if name.endswith("pdf"):
            assert b"/MediaBox [ 0 0 237.6 " in contents
            assert b"/FontFile2" in contents
            assert b"/Type3" not in contents
        else:
            image = Image.open(io.BytesIO(contents)).convert("L")
            assert image.width == 990
            edges = [image.crop((x, 0, x + 1, image.height)) for x in (0, image.width - 1)]
            assert [edge.getextrema() for edge in edges] == [(255, 255)] * 2  # nothing is cut


def test_a_folder_that_cannot_hold_figures(tmp_path):
    (tmp_path / "taken").write_text("mine")
    done = in_process(tmp_path, "report", STORED, "--figures", "taken")
    assert done.returncode == 2
    assert re.fullmatch(r"opelab: cannot write .*taken \(.+\); .* --figures\n", done.stderr)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_each_swept_estimator_is_drawn_once_however_many_lack_the_setting():
    swept = [f"magic_q{number}" for number in range(7)]
    cells = [cell(name, [1], {"estimator.J": j}) for name in swept for j in (2, 5)]
    cells += [cell(f"other{number}", [number]) for number in range(1, 30)]
    charts = [one for one in sweep_charts(cells) if one.title == "MSE against estimator.J"]
    assert [x.label for one in charts for x in one.series if not x.is_level] == swept
    assert [x.label for x in charts[0].series if x.is_level] == [f"other{n}" for n in range(1, 8)]
