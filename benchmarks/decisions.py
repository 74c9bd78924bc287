"""Whether lifts, guardrails, segments and risk are right, on the made-up messaging campaign."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from examples.make_messages_log import FEATURES, PLANS, policy, simulate, totals
from joblib import Parallel, delayed

import opelab
from benchmarks.measure import publish_table

N_TRIALS, N_EPISODES, FIRST_SEED, SHARE = 200, 2000, 1000, 0.1
CLOSE = {"a_": policy(1.0), "b_": policy(0.9)}
N_RANDOM_SEGMENTS, N_EQUAL = 20, 5


class Setting(NamedTuple):
    world: dict[str, Any]
    has_propensities: bool = True
    cluster: str | None = None


SETTINGS = {
    "Features": Setting({}),
    "A table": Setting({"are_rounded": True}),
    "Features, no propensities": Setting({}, has_propensities=False),
    "Users with 10 episodes": Setting({"campaigns_each": 10}, cluster="user"),
    "... without `--cluster`": Setting({"campaigns_each": 10}),
}
FIGURES = [
    *("Value", "Lift", "Lift in percent", "Guardrail", "Guardrail's lift"),
    *(f"Value for {plan}" for plan in PLANS),
    *(f"Lift for {plan}" for plan in PLANS),
    *("Quantile", "CVaR"),
]


def read(setting: Setting, seed: int, targets: dict[str, Any], **named: Any) -> opelab.Trajectories:
    log = simulate(policy(0), N_EPISODES, seed, targets, **setting.world)
    log = log if setting.has_propensities else log.drop(columns="behavior_prob")
    named |= {"columns": {"reward": "revenue"}, "features": FEATURES, "cluster": setting.cluster}
    return opelab.read_logs(log, **named)


def truths(world: dict[str, Any]) -> np.ndarray:
    new, old = (totals(policy(boldness), **world) for boldness in (1, 0))
    gain, worst = new.revenue - old.revenue, np.sort(new.revenue)[: int(SHARE * len(new))]
    return np.array(
        [
            *(new.revenue.mean(), gain.mean(), 100 * gain.mean() / old.revenue.mean()),
            *(new.unsubscribed.mean(), (new.unsubscribed - old.unsubscribed).mean()),
            *new.revenue.groupby(new.plan).mean()[PLANS],
            *gain.groupby(new.plan).mean()[PLANS],
            *(worst[-1], worst.mean()),
        ]
    )


def intervals(setting: Setting, seed: int) -> np.ndarray:
    """(figures, 3) each value with its ends."""
    data = read(setting, seed, {"target_prob_": policy(1)}, metric="unsubscribed:lower", by="plan")
    result = opelab.evaluate(data, estimators="auto", risk=SHARE, seed=seed)
    guardrail, plans = result.metrics["unsubscribed"], result.segments["plan"].values()
    return np.array(
        [
            *(result.decision.main.interval, result.lift.interval),
            np.multiply(result.lift.relative, 100),
            *(guardrail.interval, guardrail.lift.interval),
            *(plan.interval for plan in plans),
            *(plan.lift.interval for plan in plans),
            *(result.risk.quantile, result.risk.cvar),
        ]
    )


def coverage(setting: Setting) -> list[str]:
    truth, (values, lowers, uppers) = truths(setting.world), trials(intervals, setting).T
    covered = ((truth >= lowers.T) & (truth <= uppers.T)).mean(axis=0)
    widths = np.median(uppers - lowers, axis=1)
    calibrated = 2 * np.quantile(np.abs(values.T - truth), 0.95, axis=0)
    figures = zip(covered, widths, widths / calibrated, strict=True)
    return ["{:.1%}, {:.2g} ({:.2f})".format(*each) for each in figures]


def claims(setting: Setting, seed: int) -> list[float]:
    options = {"estimators": "auto", "seed": seed}
    same = opelab.evaluate(read(setting, seed, {"target_prob_": policy(0)}), **options)
    pair = opelab.compare(read(setting, seed, CLOSE), {x: f"columns:{x}" for x in CLOSE}, **options)
    own = min(x["auto"].upper - x["auto"].lower for x in pair.evaluations.values())
    gap = pair.differences[tuple(pair.order)]

    # Actions have no bearing on a reward of pure noise, so every verdict on it is false.
    equals = {f"t{i}_": policy(x) for i, x in enumerate(np.linspace(-1, 1, N_EQUAL + 1)[1:])}
    log = simulate(policy(0), N_EPISODES, seed, equals, n_days=1, **setting.world)
    rng = np.random.default_rng([seed, 1])
    log["reward"] = rng.normal(size=len(log)) + rng.normal(size=len(log))[log["user"]]
    log["chance"] = rng.integers(N_RANDOM_SEGMENTS, size=len(log))
    log = log if setting.has_propensities else log.drop(columns="behavior_prob")
    data = opelab.read_logs(log, features=FEATURES, by="chance", cluster=setting.cluster)
    ranking = opelab.compare(data, {x: f"columns:{x}" for x in equals}, **options)
    segments = ranking.evaluations["t4_"].segments["chance"].values()
    return [
        same.lift.verdict != "unclear",
        any(segment.harmed for segment in segments),
        ranking.lift.verdict == "better",
        ranking.best is not None,
        (gap.upper - gap.lower) / own,
    ]


def claim_rates(setting: Setting) -> list[str]:
    *rates, ratios = trials(claims, setting).T
    return [*(f"{x.mean():.1%}" for x in rates), f"{np.median(ratios):.3f} ({ratios.max():.2f})"]


CLAIMS = [
    "A verdict on the behaviour policy itself",
    f"Any of {N_RANDOM_SEGMENTS} unharmed segments is flagged",
    f"The leader of {N_EQUAL} equal candidates is called better",
    "... or best",
    "Two close policies: the paired width over the narrower own one, median (greatest)",
]


def trials(trial: Any, setting: Setting) -> np.ndarray:
    seeds = range(FIRST_SEED, FIRST_SEED + N_TRIALS)
    return np.array(Parallel(-1)(delayed(trial)(setting, seed) for seed in seeds), dtype=float)


def rows(titles: list[str], columns: list[list[str]]) -> Iterator[list[str]]:
    return map(list, zip(titles, *columns, strict=True))


def main() -> None:
    columns = list(map(coverage, SETTINGS.values()))
    publish_table("decisions.md", "coverage", ["", *SETTINGS], rows(FIGURES, columns))
    sound = list(SETTINGS)[:-1]
    columns = [claim_rates(SETTINGS[title]) for title in sound]
    publish_table("decisions.md", "claims", ["", *sound], rows(CLAIMS, columns))


if __name__ == "__main__":
    from benchmarks import decisions  # so that workers can import the trials

    decisions.main()
