"""The MSE figures of Voloshin, Le and Yue, "Empirical Analysis of Off-Policy Policy Evaluation
for Reinforcement Learning", and the settings that they belong to."""

import csv
from functools import cache
from importlib.resources import files

from opelab.report.cells import Settings

PLAIN = {"history": 0, "propensities": "logged"}


def _toy_graph(horizon: int, behavior: list[float], noise: str = "") -> Settings:
    return {
        "env": "toygraph",
        "env.horizon": horizon,
        "env.stochastic_transitions": noise == "transitions",
        "env.stochastic_rewards": noise == "rewards",
        "env.sparse_rewards": False,
        "env.aliased": False,
        "policy_pair.behavior": behavior,
        "policy_pair.target": [0.8, 0.2],
        "function_class": "tabular",
        "gamma": 0.98,
        "n_episodes": 1024,
    }


def _mountain_car(function_class: str) -> Settings:
    return {
        "env": "mountaincar",
        "env.horizon": 250,
        "env.frame_skip": 5,
        "policy_pair.behavior.epsilon": 1,
        "policy_pair.target.epsilon": 0,
        "function_class": function_class,
        "gamma": 0.99,
        "n_episodes": 128,
    }


TABLES: dict[int, Settings] = {
    5: _toy_graph(4, [0.2, 0.8]),
    6: _toy_graph(16, [0.2, 0.8]),
    7: _toy_graph(4, [0.2, 0.8], "transitions"),
    8: _toy_graph(16, [0.2, 0.8], "transitions"),
    9: _toy_graph(16, [0.2, 0.8], "rewards"),
    10: _toy_graph(4, [0.6, 0.4], "transitions"),
    11: _toy_graph(16, [0.6, 0.4], "transitions"),
    12: {
        "env": "toymc",
        "env.horizon": 250,
        "policy_pair.behavior": [0.55, 0.45],
        "policy_pair.target": [0.4, 0.6],
        "function_class": "tabular",
        "gamma": 0.99,
        "n_episodes": 1024,
    },
    13: _mountain_car("linear"),
    14: _mountain_car("nn"),
}


def table_for(settings: Settings) -> int | None:
    """The number of the paper's table that has this setting, if one does."""
    for number, wanted in TABLES.items():
        if all(settings.get(key) == value for key, value in (wanted | PLAIN).items()):
            return number
    return None


@cache
def figures(table: int | None) -> dict[str, float]:
    """The paper's MSE by cell name."""
    text = files("opelab.report").joinpath("paper_tables.csv").read_text(encoding="utf-8")
    rows = csv.DictReader(text.splitlines())
    return {row["estimator"]: float(row["mse"]) for row in rows if int(row["table"]) == table}
