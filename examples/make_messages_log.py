"""Writes examples/messages.csv: a made-up messaging campaign.

On each day of a campaign a user gets nothing, an email or a push. Messages earn revenue from the
engaged, and tire everyone; the tired unsubscribe. The candidate pushes more to the engaged. That
pays, but it costs subscribers, and users on a trial spend less when they are pushed.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas
from scipy.special import expit, softmax

ACTIONS, PLANS = np.array(["none", "email", "push"]), np.array(["free", "paid", "trial"])
PLAN_SHARES = [0.55, 0.3, 0.15]
FEATURES = ["engagement", "fatigue", "plan"]

type Policy = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from engagement and fatigue


def policy(boldness: float) -> Policy:
    """The logged policy at 0, and the candidate at 1."""

    def probabilities(engagement: np.ndarray, fatigue: np.ndarray) -> np.ndarray:
        push = -0.3 * fatigue - 0.3 + boldness * (0.7 + 0.8 * engagement)
        return softmax([0.3 * fatigue, 0.3 * engagement, push], axis=0).T

    return probabilities


def simulate(
    acting: Policy,
    n_episodes: int,
    seed: int,
    targets: Mapping[str, Policy],
    *,
    n_days: int = 4,
    campaigns_each: int = 1,
    are_rounded: bool = False,
) -> pandas.DataFrame:
    """Each of the `targets` fills the columns <name><action>. A user with several campaigns has
    the same plan in all, and a liking for messages that is not logged. If the features
    `are_rounded`, they make a small table."""
    rng, n = np.random.default_rng(seed), n_episodes
    user = np.arange(n) // campaigns_each
    plan = rng.choice(3, n, p=PLAN_SHARES)[user]
    liking = rng.normal(0, 0.8, n)[user] * (campaigns_each > 1)
    engagement, fatigue = rng.normal(size=(2, n))
    is_subscribed, days = np.ones(n, dtype=bool), []
    for day in range(n_days):
        engagement, fatigue = (
            x.round().clip(-1, 1) if are_rounded else x.round(2) for x in (engagement, fatigue)
        )
        probs = acting(engagement, fatigue)
        action = (probs.cumsum(axis=1)[:, :2] < rng.random((n, 1))).sum(axis=1)
        is_sent, is_push = action > 0, action == 2
        effect = (is_sent + is_push * 1.0) * (0.6 + np.tanh(engagement) + 0.5 * liking)
        usual = 3 + 2 * (plan == 1) + 0.5 * engagement - 0.3 * np.tanh(fatigue) + liking
        revenue = usual + effect - 3.5 * is_push * (plan == 2) + rng.normal(0, 1, n)
        clicked = rng.random(n) < is_sent * expit(engagement - 0.5 * fatigue - 1)
        leaves = rng.random(n) < expit(-4.2 + 0.6 * fatigue + 1.3 * is_push)
        columns = {
            **{"episode": np.arange(n), "step": day, "user": user, "plan": PLANS[plan]},
            **{"engagement": engagement, "fatigue": fatigue, "action": ACTIONS[action]},
            **{"revenue": revenue.round(2), "clicked": clicked * 1, "unsubscribed": leaves * 1},
            "behavior_prob": probs[np.arange(n), action],
        }
        for name, target in targets.items():
            columns |= zip((name + x for x in ACTIONS), target(engagement, fatigue).T, strict=True)
        days.append(pandas.DataFrame(columns)[is_subscribed])
        is_subscribed &= ~leaves
        engagement = 0.8 * engagement + 0.3 * clicked - 0.1 + rng.normal(0, 0.5, n)
        fatigue = 0.7 * fatigue + 0.3 * is_sent + 0.4 * is_push - 0.3 + rng.normal(0, 0.5, n)
    return pandas.concat(days).sort_values(["episode", "step"], ignore_index=True)


def totals(acting: Policy, n_episodes: int = 10**6, **settings: int) -> pandas.DataFrame:
    """Of each episode. Any two policies meet the same users and the same luck."""
    episodes = simulate(acting, n_episodes, 0, {}, **settings).groupby("episode")
    return episodes[["revenue", "clicked", "unsubscribed"]].sum().join(episodes["plan"].first())


if __name__ == "__main__":
    log = simulate(policy(0), 2000, 1, {"target_prob_": policy(1)}, campaigns_each=2)
    log.to_csv(Path(__file__).with_name("messages.csv"), index=False, float_format="%.4g")
    new, old = (totals(policy(x), campaigns_each=2) for x in (1, 0))
    lifts = new.drop(columns="plan") - old.drop(columns="plan")
    print("True lifts:", lifts.mean(), lifts["revenue"].groupby(new["plan"]).mean(), sep="\n")
