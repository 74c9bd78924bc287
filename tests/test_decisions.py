"""Lifts, guardrails, segments, clusters and risk, against exact values and identities."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from commands import ROOT
from problems import BEHAVIOR, TARGET, chain, cut_at_random
from scipy import stats

from opelab import DataError, Trajectories, compare, evaluate, read_logs
from opelab.data.outcomes import Metric, Segments
from opelab.estimators import Problem
from opelab.estimators.control import advantage_control
from opelab.inference import Scores
from opelab.inference.lifts import relative

AUTO = {"estimators": "auto"}


def bandit(n=2000, seed=0, gain=1.0, noise=1.0):
    """Action 1 gains `gain`, but loses twice that in group c. It also costs 1."""
    rng = np.random.default_rng(seed)
    group, action = rng.choice(["a", "b", "c"], n, p=[0.5, 0.4, 0.1]), rng.integers(2, size=n)
    reward = 5 + action * gain * np.where(group == "c", -2, 1) + noise * rng.normal(size=n)
    columns = {"state": rng.integers(3, size=n), "group": group, "action": action, "reward": reward}
    columns |= {"cost": action + rng.normal(size=n), "behavior_prob": 0.5}
    return pd.DataFrame(columns | {"target_prob_0": 0.1, "target_prob_1": 0.9})


def holds(found, truth):
    return found.lower <= truth <= found.upper


def test_a_lift_with_its_guardrail_and_segments():
    data = read_logs(bandit(), metric="cost:lower", by="group")
    result = evaluate(data, **AUTO)
    assert holds(result.lift, 0.28)
    assert holds(result.lift.relative, 0.28 / 5.35)
    assert holds(result.metrics["cost"].lift, 0.4)
    assert (result.lift.verdict, result.metrics["cost"].lift.verdict) == ("better", "worse")
    segments = result.segments["group"]
    assert all(holds(segments[x].lift, y) for x, y in {"a": 0.4, "b": 0.4, "c": -0.8}.items())
    assert [x.harmed for x in segments.values()] == [False, False, True]
    assert result.verdict == (
        "The new policy is better than the current policy, but cost gets worse and it harms "
        "group = c."
    )


def test_less_may_be_better():
    log = bandit()
    usual = evaluate(read_logs(log.assign(reward=-log["reward"])), risk=0.2, by="group", **AUTO)
    renamed = read_logs(log.rename(columns={"reward": "loss"}), columns={"reward": "loss"})
    for name in "reward:lower", "Loss:LOWER":
        result = evaluate(renamed, metric=name, risk=0.2, by="group", **AUTO)
        assert (result.lift.verdict, usual.lift.verdict) == ("worse", "worse")
        assert result.segments["group"]["c"].lift.verdict == "better"
        value, lower, upper = usual.risk.cvar
        assert result.risk.cvar == pytest.approx((-value, -upper, -lower))
    order = compare(renamed, {"more": [0, 1], "less": [1, 0]}, metric="reward:lower", **AUTO).order
    assert order == ["less", "more"]


@pytest.mark.parametrize("name", ["auto", "step_is", "wdr_fqe", "mdp"])
def test_a_metric_is_valued_as_a_reward_would_be(name):
    data = cut_at_random(chain(4, 0.1).log(BEHAVIOR, TARGET, 300, seed=0), 0.1)
    other = np.random.default_rng(0).normal(data.states * data.actions)
    both = evaluate(replace(data, metrics={"other": Metric(other)}), 0.9, estimators=name)
    alone = evaluate(replace(data, rewards=other), 0.9, estimators=name)
    assert both.metrics["other"].interval == pytest.approx(alone.decision.main.interval)
    assert both.metrics["other"].lift.interval == pytest.approx(alone.lift.interval)
    assert both[name].value == evaluate(data, 0.9, estimators=name)[name].value


def test_features_learn_what_a_further_metric_needs():
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(1500, 1, 4)), rng.integers(2, size=(1500, 1))
    data = Trajectories.from_arrays(
        states=x,
        actions=actions,
        rewards=x[..., 0],
        metrics={"step": 10.0 * (x[..., 3] > 0.5) * actions},
        behavior_probs=np.full((1500, 1), 0.5),
    )
    found = evaluate(data, target=[0, 1], function_class="trees", **AUTO).metrics["step"]
    assert found.value == pytest.approx(10 * np.mean(x[..., 3] > 0.5), abs=0.03)


@pytest.mark.parametrize("n_steps", [1, 16])
def test_metrics_that_share_a_pass_keep_their_own_scales(n_steps):
    rng, shape = np.random.default_rng(0), (200, n_steps)
    states, actions = rng.normal(size=(*shape, 3)).cumsum(axis=1), rng.integers(2, size=shape)
    rewards = states[..., 0] * actions + rng.normal(size=shape)
    data = Trajectories.from_arrays(
        states=states,
        actions=actions,
        rewards=rewards,
        behavior_probs=np.full(shape, 0.5),
        target_probs=np.tile([0.3, 0.7], (*shape, 1)),
    )
    scales = {"tiny": 1e-40, "mirrored": -1e9}
    data = replace(data, metrics={x: Metric(scale * data.rewards) for x, scale in scales.items()})
    result = evaluate(data, 0.9, estimators="drl", function_class="linear")
    value, lower, upper = result.decision.main.interval
    for name, scale in scales.items():
        found = np.divide(result.metrics[name].interval, scale)
        assert [found[0], *sorted(found[1:])] == pytest.approx([value, lower, upper], rel=1e-3)


def test_segments_of_a_mean_are_means():
    log = bandit(300).assign(target_prob_0=0.5, target_prob_1=0.5)
    log["w"] = np.arange(300) % 3 + 1
    log.loc[:9, "group"], log.loc[10:19, "group"] = None, "(blank)"
    found = evaluate(read_logs(log, by="group", weight="w"), estimators="wis").segments["group"]
    for label, rows in log.fillna("(blank)").groupby("group"):
        assert found[label].episodes == len(rows)
        assert found[label].value == pytest.approx(np.average(rows["reward"], weights=rows["w"]))
        assert found[label].lift.value == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "weighted", "clustered", "baseline"),
    [
        (name, *flags, "behavior" if (sum(flags) + index) % 2 else "uniform")
        for index, name in enumerate(["auto", "is", "magic_fqe", "tree"])
        for flags in itertools.product([False, True], repeat=2)
    ],
)
def test_options_together(name, weighted, clustered, baseline):
    rng = np.random.default_rng(1)
    data = cut_at_random(chain(3, 0.1).log(BEHAVIOR, TARGET, 240, seed=1), 0.1)
    codes = np.append(np.arange(239) % 2, 2)  # the last is alone
    weights = rng.uniform(1, 3, 240) if weighted else np.ones(240)
    data = replace(
        data,
        sample_weights=weights,
        clusters=np.arange(240) // 4 if clustered else None,
        segments={"part": Segments(codes, ("a", "b", "c"))},
        metrics={"twice": Metric(2 * data.rewards)},
    )
    result = evaluate(data, 0.9, estimators=name, baseline=baseline, risk=0.3)
    parts, shares = list(result.segments["part"].values()), np.bincount(codes, weights)
    assert np.average([x.value for x in parts], weights=shares) == pytest.approx(result[name].value)
    lifts = [x.lift.value for x in parts]
    assert np.average(lifts, weights=shares) == pytest.approx(result.lift.value)
    assert parts[2].lift.verdict == "unclear"
    assert result.metrics["twice"].lift.value == pytest.approx(2 * result.lift.value, rel=1e-3)
    assert result.lift.baseline == baseline
    assert result.risk.cvar.lower < result.risk.cvar.value <= result.risk.quantile.value


def test_copies_within_a_cluster_add_nothing():
    log = bandit(400).assign(user=np.arange(400))
    once = evaluate(read_logs(log), estimators=["auto", "mdp"])
    copies = pd.concat([log] * 6)
    clustered = evaluate(read_logs(copies, cluster="user"), estimators=["auto", "mdp"])
    blind = evaluate(read_logs(copies), **AUTO)

    def width(found):
        return found.upper - found.lower

    assert width(clustered["auto"]) == pytest.approx(width(once["auto"]), rel=0.15)
    assert width(clustered["mdp"]) == pytest.approx(width(once["mdp"]), rel=0.3)
    assert width(clustered.lift) == pytest.approx(width(once.lift), rel=0.15)
    assert width(blind["auto"]) < width(once["auto"]) / 2
    folds = clustered.problem.folds(4).reshape(6, -1)
    assert (folds == folds[0]).all()
    assert (
        evaluate(read_logs(log, cluster="user"), **AUTO).lift
        == evaluate(read_logs(log), **AUTO).lift
    )


def test_two_clusters_have_students_interval():
    log = bandit(200, gain=0).assign(user=np.arange(200) % 2, target_prob_0=0.5, target_prob_1=0.5)
    log["reward"] += log["user"]
    means = log.groupby("user")["reward"].mean()
    found = evaluate(read_logs(log, cluster="user"), estimators="naive")["naive"]
    assert found.upper - found.value >= stats.t.ppf(0.975, 1) * stats.sem(means) * (1 - 1e-9)


def test_a_whole_weight_is_a_repeat():
    log = bandit(600).assign(w=np.arange(600) % 4 + 1)
    options = {"metric": "cost", "risk": 0.1, **AUTO}
    weighted = evaluate(read_logs(log, weight="w"), **options)
    repeated = evaluate(read_logs(log.loc[log.index.repeat(log["w"])]), **options)
    columns = ["value", "lift", "relative"]
    one, other = (x.to_frame("metrics") for x in (weighted, repeated))
    assert one[columns].to_numpy() == pytest.approx(other[columns].to_numpy())
    assert (one["upper"] > other["upper"]).all()
    assert weighted.risk.cvar.value == pytest.approx(repeated.risk.cvar.value)


def test_copies_in_a_cluster_are_no_sign_of_a_hidden_state():
    log = pd.read_csv(ROOT / "examples/support.csv")
    copies = pd.concat(log.assign(user=log["episode"], episode=log["episode"] + x) for x in "abc")
    once, thrice = (
        evaluate(x, **AUTO) for x in (read_logs(log), read_logs(copies, cluster="user"))
    )
    assert thrice.reason.startswith("It is FQE, because")
    assert thrice["auto"].value == pytest.approx(once["auto"].value)


def test_the_behaviour_policy_has_no_verdict():
    rng, shares = np.random.default_rng(0), np.array([0.123456, 0.876544])
    action = (rng.random(20_000) < shares[1]) * 1
    log = pd.DataFrame({"state": 0, "action": action, "reward": action * 1.0})
    for propensities in shares[action], shares.round(3)[action], shares.astype("f4")[action], None:
        own = log if propensities is None else log.assign(behavior_prob=propensities)
        lift = evaluate(read_logs(own), target=shares, **AUTO).lift
        assert (lift.verdict, lift.episodes_needed) == ("unclear", None)
    close = evaluate(read_logs(log.assign(behavior_prob=shares[action])), target=[0.121, 0.879])
    assert close.lift.verdict == "better"


def test_estimated_propensities_leave_the_luck_in_a_lift():
    """The weighted mean has lost the luck of the draw, and the logged mean has not."""
    n_covered = 0
    for seed in range(40):
        log = bandit(300, seed, noise=0.1).query("group != 'c'").drop(columns="behavior_prob")
        log = log.drop(columns=["state", "target_prob_0", "target_prob_1"])
        n_covered += holds(evaluate(read_logs(log), target=[0.35, 0.65], **AUTO).lift, 0.15)
    assert n_covered >= 37


def test_the_control_has_no_mean_and_narrows_a_lift():
    log = bandit(4000, noise=0.05).assign(target_prob_0=0.49, target_prob_1=0.51)
    log["reward"] += 10 * log["state"]
    data = read_logs(log.query("group != 'c'"))
    control = advantage_control(Problem(data))
    assert abs(control.value) < 3 * control.standard_error
    lift = evaluate(data, **AUTO).lift
    assert holds(lift, 0.01)
    assert lift.upper - lift.lower < 0.002  # weights alone give 0.01, and the model alone 0.03


def test_the_episodes_needed_would_settle_it():
    small = evaluate(read_logs(bandit(300, gain=0.1)), **AUTO).lift
    error = (small.upper - small.lower) / 3.92
    assert small.verdict == "unclear"
    assert small.episodes_needed == pytest.approx(
        300 * ((2.8 * error / small.value) ** 2 - 1), rel=0.3
    )


def test_no_data_settles_what_the_log_never_does():
    log = bandit(3000)
    lacks = log["group"] != "a"
    log["action"] *= ~lacks
    log = log.assign(behavior_prob_0=np.where(lacks, 1, 0.5), behavior_prob_1=0.5 * ~lacks)
    log = log.drop(columns="behavior_prob").assign(state=log["group"])
    result = evaluate(read_logs(log, by="group"), **AUTO)
    assert (result.lift.verdict, result.lift.beyond_log) == ("unclear", True)
    assert "No amount of this data" in result.to_html()
    segments = result.segments["group"]
    assert [x.lift.verdict for x in segments.values()] == ["better", "unclear", "unclear"]
    assert holds(segments["c"].lift, -1.8)


def test_claims_allow_for_their_number():
    log = bandit(400, seed=3, gain=0)
    log["reward"] += log["action"] * (0.0 - log.groupby("action")["reward"].mean().diff()[1] + 0.23)
    data = read_logs(log.assign(state=0))
    assert evaluate(data, estimators="wis").lift.verdict == "better"
    rivals = {f"r{i}": [0.5 + 0.01 * i, 0.5 - 0.01 * i] for i in range(1, 8)}
    ranking = compare(data, {"own": data} | rivals, estimators="wis")
    assert ranking.lift.lower > 0
    assert (ranking.leader, ranking.best, ranking.lift.verdict) == ("own", None, "unclear")

    worse = log.assign(state=0, target_prob_0=0.9, target_prob_1=0.1, all="one")
    worse["many"] = np.arange(400) % 10
    assert evaluate(read_logs(worse, by="all"), estimators="wis").segments["all"]["one"].harmed
    among = evaluate(read_logs(worse, by=["all", "many"]), estimators="wis")
    assert not among.segments["all"]["one"].harmed


def test_a_ranking_names_a_best_only_if_there_is_one():
    data = read_logs(bandit(3000))
    losers = compare(data, {"a": [0.9, 0.1], "b": [0.7, 0.3]}, **AUTO)
    assert losers.best is None
    assert losers.verdict.startswith("Both candidates are worse than the current policy")
    targets = {"old": [0.9, 0.1], "new": [0.3, 0.7], "newer": [0.1, 0.9]}
    ranking = compare(data, targets, baseline="old", **AUTO)
    assert (ranking.best, ranking.lift.baseline) == ("newer", "old")
    assert ranking.lift.interval == ranking.differences["newer", "old"]
    alone = evaluate(data, baseline=targets["old"], **AUTO)
    assert alone.lift.interval == pytest.approx(ranking.lift.interval)
    assert compare(data, {"a": [0.1, 0.9], "b": data}, **AUTO).best is None
    with pytest.raises(DataError, match="'older' is not among the targets"):
        compare(data, targets, baseline="older")


def test_a_relative_interval_is_fiellers():
    rng = np.random.default_rng(0)
    base = rng.normal(-4, 8, 100)
    gap = 1 + 0.3 * base + rng.normal(0, 2, 100)
    scores = [Scores.of(x, 100) for x in (gap, base)]
    ends = [x.value + 2 * x.standard_error * np.array([-1, 1]) for x in scores]
    for ratio in relative(scores[0], ends[0], scores[1], ends[1]):
        assert abs(stats.ttest_1samp(gap + ratio * base, 0).statistic) == pytest.approx(2)
    assert relative(scores[0], ends[0], scores[1], (-5, 0.1)) is None


def test_risk_is_exact_on_a_known_distribution():
    """Under the target the returns 0, 1, 2 and 3 have the chances 0.04, 0.16, 0.16 and 0.64."""
    actions = np.tile([[0, 0], [1, 0], [0, 1], [1, 1]], (250, 1))
    data = Trajectories.from_arrays(
        actions=actions, rewards=actions * [1, 4], behavior_probs=np.full(actions.shape, 0.5)
    )
    risk = evaluate(data, 0.5, target=[0.2, 0.8], risk=0.1, estimators="wis").risk
    assert risk.quantile == (1, 1, 1)
    assert risk.cvar.value == pytest.approx(0.6)
    assert 0.5 < risk.cvar.lower < 0.6 < risk.cvar.upper < 0.7
    assert risk.baseline.cvar == (0, 0, 0)
    bare = evaluate(data, 0.5, target=[0.2, 0.8], risk=0.1, estimators="wis", intervals=False).risk
    assert bare.cvar == (risk.cvar.value, None, None)
    edge = evaluate(data, 0.5, target=[0.2, 0.8], risk=0.2, estimators="wis").risk
    assert edge.quantile == (1, 1, 2)
    never = replace(data, actions=0 * data.actions)
    assert evaluate(never, target=[0, 1], risk=0.1).risk.cvar == (None, None, None)


def test_intervals_cover():
    """A user has five episodes, and a taste for one action or the other."""
    cvar, covered = -stats.norm.pdf(stats.norm.ppf(0.2)) / 0.2, np.zeros(3)
    for seed in range(40):
        rng, user = np.random.default_rng(seed), np.arange(500) // 5
        log = bandit(500, seed, gain=0, noise=0.6).assign(user=user)
        log["reward"] += 0.8 * rng.normal(size=100)[user] * (2 * log["action"] - 1)
        result = evaluate(read_logs(log, cluster="user", by="group"), risk=0.2, **AUTO)
        found = result.lift, result.segments["group"]["c"], result.risk.cvar
        covered += list(map(holds, found, (0, 5, 5 + cvar), strict=True))
    assert covered.min() >= 35


def one_step(behavior, target, chances, n, seed=0, shares=(1.0,)):
    """Each of the three has a row for each state. A reward is a click."""
    rng, behavior = np.random.default_rng(seed), np.array(behavior)
    states = rng.choice(len(shares), (n, 1), p=shares)
    actions = (behavior[states].cumsum(axis=2) < rng.random((n, 1, 1))).sum(axis=2)
    return Trajectories.from_arrays(
        states=states,
        actions=actions,
        rewards=rng.random((n, 1)) < np.array(chances)[states, actions],
        behavior_probs=behavior[states],
        target_probs=np.array(target)[states],
    )


def test_a_rare_action_does_not_steer_the_control():
    data = one_step([[0.5, 0.4999, 1e-4]], [[0.98, 0.01, 0.01]], [[1, 0, 0.5]], 4000)
    assert holds(evaluate(data, **AUTO).lift, 0.985 - 0.5)


def test_a_rare_difference_with_rare_rewards_has_no_verdict():
    behavior, target, chances = [[0.9, 0.1]] * 2, [[0.9, 0.1], [0, 1]], [[0.03, 0.03]] * 2
    logs = (one_step(behavior, target, chances, 3000, seed, (0.98, 0.02)) for seed in range(25))
    assert sum(evaluate(data, **AUTO).lift.verdict != "unclear" for data in logs) <= 1


def test_doubt_beyond_the_log_reaches_risk_and_percent():
    data = one_step([[0.5, 0.5, 0]], [[0.991, 0, 0.009]], [[1, 0.5, 0]], 4000)
    assert evaluate(data, risk=0.05, **AUTO).risk.cvar.lower <= 1 - 0.009 / 0.05
    result = evaluate(data, target=[1, 0, 0], baseline=[0, 0.6, 0.4], **AUTO)
    assert holds(result.lift.relative, 0.7 / 0.3)
    assert "Some of the baseline&#39;s choices" in result.to_html()


def test_a_segment_has_the_doubt_of_the_targets_own_states():
    """In segment 1 the target goes on to state 2, where it does what the log never does."""
    rng, n = np.random.default_rng(0), 3000
    part, first = rng.random(n) < 0.1, rng.random(n) < 0.1
    states = np.column_stack([part, np.where(part & first, 2, 3)])
    actions = np.column_stack([first, np.zeros(n)]).astype(int)
    behavior = np.array([[0.9, 0.1], [0.9, 0.1], [1, 0], [1, 0]])
    target = np.array([[0.9, 0.1], [0, 1], [0, 1], [1, 0]])
    data = Trajectories.from_arrays(
        states=states,
        actions=actions,
        rewards=np.array([0, 0, 1, 0.5])[states] * (rng.random((n, 2)) < 0.9),
        behavior_probs=behavior[states],
        target_probs=target[states],
        segments={"part": part},
    )
    assert holds(evaluate(data, **AUTO).segments["part"]["True"].lift, -0.9 * 0.55)


def test_segments_stay_within_what_a_value_can_be():
    data = one_step([[0.9, 0.1]], [[0, 1]], [[0.02, 0.02]], 2000)
    parts = Segments(np.arange(2000) % 20, tuple(map(str, range(20))))
    result = evaluate(replace(data, segments={"part": parts}), **AUTO)
    values = result.to_frame("segments")["value"]
    assert values.min() >= 0
    assert values.mean() == pytest.approx(result["auto"].value)


def test_one_unit_shows_nothing():
    for data in (
        read_logs(bandit(1), by="group"),
        read_logs(bandit(50), by="group", cluster="target_prob_0"),
    ):
        result = evaluate(data)
        assert result.verdict == "It is unclear whether the new policy beats the current policy."
        assert result.lift.episodes_needed is None
        assert result.to_frame("segments")["lift"].notna().all()


def test_a_models_bias_is_no_lift():
    """Episodes end at their fourth step, and FQE takes that for a chance at every step."""
    log = bandit(2000).assign(episode=np.arange(2000) // 4)
    result = evaluate(read_logs(log, horizon=5), estimators="fqe")
    assert result.lift.value < -1
    assert holds(result.lift, 4 * 0.28)
