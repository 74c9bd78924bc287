"""Plots of an evaluation."""

import numpy as np

from opelab.evaluation.result import Evaluation
from opelab.report.canvas import COLOURS, Plot, drawing, logarithmic

GREY = "#7b8590"


def log_plots(result: Evaluation) -> list[Plot]:
    plots = [_estimates(result)] if result.recommended else []
    if result.diagnostics["ess"] > 0:
        plots.append(_weights(result))
    if result.problem.data.longest > 1:
        plots.append(_effective_sizes(result))
    return [*plots, _overlap(result)]


def _estimates(result: Evaluation) -> Plot:
    shown = [(name, x.value, x.lower, x.upper) for name, x in result.items() if x.value is not None]
    plot = Plot(
        "Estimates",
        "With their intervals, the widest cut off. Naive is the behaviour policy's value.",
    )
    with drawing(plot, height=max(0.2 * len(shown) + 0.9, 2), left=0.16) as axes:
        for row, (name, value, lower, upper) in enumerate(shown):
            colour = (
                COLOURS[1]
                if name == result.recommended
                else GREY
                if name == "naive"
                else COLOURS[0]
            )
            if lower is not None and upper is not None:
                axes.plot([lower, upper], [row, row], c=colour, lw=2)
                if name == result.recommended:
                    axes.axvspan(lower, upper, color=colour, alpha=0.08, lw=0)
            axes.plot(value, row, "o", c=colour, ms=5)
        ends = np.array([(x if a is None else a, x if b is None else b) for _, x, a, b in shown])
        widths = ends[:, 1] - ends[:, 0]
        usual = ends[widths <= 5 * np.median(widths)]
        if pad := np.ptp(usual) / 10:
            axes.set_xlim(usual.min() - pad, usual.max() + pad)
        axes.set_yticks(range(len(shown)), [name for name, *_ in shown])
        axes.set(xlabel="Value", ylim=(len(shown) - 0.4, -0.6))
        axes.grid(axis="y", visible=False)
    return plot


def _weights(result: Evaluation) -> Plot:
    shares = np.sort(result.problem.step_weights.final_shares())[::-1]
    counts = np.unique(np.geomspace(1, len(shares), 200).round().astype(int))
    plot = Plot(
        "Where the weight lies",
        "Dashed: equal weights. An early rise means that a few episodes decide.",
    )
    with drawing(plot) as axes:
        axes.plot(counts, 100 * shares.cumsum()[counts - 1], lw=2)
        axes.plot(counts, 100 * counts / len(shares), c=GREY, ls="--", lw=1)
        axes.set(xlabel="The heaviest episodes", ylabel="Share of the weight (%)", ylim=(0, 102))
        logarithmic(axes, "x")
    return plot


def _effective_sizes(result: Evaluation) -> Plot:
    figures = result.diagnostics
    plot = Plot(
        "Effective sample size by step",
        "How many equally weighted episodes would be as good. Dashed: all of them.",
    )
    with drawing(plot) as axes:
        axes.plot(figures["steps"], np.maximum(figures["ess_by_step"], 0.5), lw=2)
        axes.axhline(figures["n_episodes"], c=GREY, ls="--", lw=1)
        axes.set(xlabel="Step", ylabel="Episodes")
        axes.locator_params("x", integer=True)
        logarithmic(axes, "y")
    return plot


def _overlap(result: Evaluation) -> Plot:
    data = result.problem.data
    assert data.behavior_probs is not None
    plot = Plot(
        "Overlap",
        "Target mass on actions that the behaviour rarely takes is what makes weights heavy.",
    )
    edges = np.linspace(0, min(1.0, 1.05 * data.behavior_probs.max()), 21)
    with drawing(plot) as axes:
        for label, weights, shift in (("Behaviour", 1.0, 0.05), ("Target", data.ratios, 0.5)):
            shares = weights * data.row_sample_weights / data.reaching.sum()
            mass = np.histogram(data.behavior_probs, edges, weights=shares)[0]
            axes.bar(
                edges[:-1] + shift * edges[1],
                100 * mass,
                0.45 * edges[1],
                align="edge",
                label=label,
            )
        axes.set(xlabel="The behaviour's probability of the action", ylabel="Share of steps (%)")
        axes.legend()
    return plot
