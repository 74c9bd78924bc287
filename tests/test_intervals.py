"""Scores and the intervals made from them: honest, and no wider than that needs."""

from dataclasses import replace

import numpy as np
import pytest
from problems import BEHAVIOR, SAMPLING, TARGET, chain, constant_log, cut_at_random
from scipy.optimize import brentq
from scipy.stats import chi2

from opelab import DataError, Trajectories, compare, evaluate
from opelab.data.target import Probabilities
from opelab.envs import RandomMDP, Simulator, ToyGraph
from opelab.estimators import FQE, DoublyRobust, Estimate, Estimator, Problem
from opelab.estimators.multistep import multistep_scores
from opelab.estimators.status import Kind
from opelab.evaluation.given_q import GivenQ
from opelab.function_classes import Linear
from opelab.inference import Margins, Scores
from opelab.inference.ladder import Rung, climb, mixture, what_corrections_leave
from opelab.inference.likelihood import mean_range
from opelab.policies import Fixed


def audit(estimates, truth):
    """The coverage, and the median width over a calibrated interval's."""
    value, lower, upper = np.array([(x.value, x.lower, x.upper) for x in estimates]).T
    calibrated = 3.92 * np.sqrt(np.mean((value - truth) ** 2))
    return np.mean((lower <= truth) & (truth <= upper)), np.median(upper - lower) / calibrated


def without(data, episode):
    return data.select(np.arange(data.n_episodes) != episode)


@pytest.mark.parametrize("n", [40, 5000])
def test_empirical_likelihood_for_a_coin_is_the_likelihood_ratio_interval(n):
    heads, slack = n // 40, chi2.ppf(0.95, 1) / 2

    def excess(p):
        fitted = heads * np.log(heads / n / p) + (n - heads) * np.log((1 - heads / n) / (1 - p))
        return fitted - slack

    expected = brentq(excess, 1e-9, heads / n), brentq(excess, heads / n, 0.9)
    got = mean_range([(np.arange(n) < heads) * 1.0], np.empty((0, 1)), slack)
    assert got == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", [*SAMPLING, "wdr"])
def test_influence_is_what_leaving_an_episode_out_does(name):
    data = cut_at_random(chain(5, 0.1).log(BEHAVIOR, TARGET, 3000, seed=0), 0.15)

    def estimator(log):
        q = log.states[:, None] + np.array([1.0, 3.0])
        return SAMPLING.get(name) or DoublyRobust(GivenQ(q), normalise=True)

    problem, whole = Problem(data, 0.9), estimator(data)
    influence = whole.influence(problem) if name in SAMPLING else problem.scores(whole).influence
    parts = [without(data, episode) for episode in range(40)]
    refits = np.array([Problem(part, 0.9).evaluate(estimator(part)).value for part in parts])
    changes = 2999 * (problem.evaluate(whole).value - refits)
    assert influence[:40] == pytest.approx(changes, abs=0.02 * influence.std())


def test_fqes_standard_error_matches_its_real_one():
    simulator = chain(12, 0.03)
    logs = [simulator.log(BEHAVIOR, Fixed([0.1, 0.9]), 150, seed) for seed in range(150)]
    scores = [Problem(data).scores(FQE()) for data in logs]
    claimed = np.mean([x.standard_error for x in scores])
    assert claimed == pytest.approx(np.std([x.value for x in scores]), rel=0.15)


def test_your_own_estimator_gets_the_jackknife():
    class MeanReturn(Estimator):
        def estimate(self, problem):
            return Estimate(float(problem.returns.mean()))

    simulator = chain(4)
    logs = [simulator.log(BEHAVIOR, TARGET, 200, seed) for seed in range(200)]
    found = [evaluate(data, estimators=[MeanReturn()])["meanreturn"] for data in logs]
    coverage, width = audit(found, simulator.truth(BEHAVIOR, 1).value)
    assert 0.92 <= coverage <= 0.99
    assert 0.9 < width < 1.35


def noisy_graph_trials(behavior, names, level=0.95):
    simulator, target = Simulator(lambda: ToyGraph(8, True, True), 8), Fixed([0.8, 0.2])
    logs = (simulator.log(Fixed(behavior), target, 300, seed) for seed in range(300))
    trials = [evaluate(data, 0.98, estimators=names, level=level) for data in logs]
    truth = simulator.truth(target, 0.98).value
    return {name: audit([trial[name] for trial in trials], truth) for name in names}


def test_coverage_and_width_under_fair_overlap():
    found = noisy_graph_trials([0.6, 0.4], ["auto", *SAMPLING, "fqe", "drl", "dr", "wdr"])
    for name, (coverage, width) in found.items():
        assert 0.92 <= coverage < 0.995, name
        assert 0.7 < width < 1.3, name


def test_coverage_and_width_under_poor_overlap():
    found = noisy_graph_trials([0.2, 0.8], ["auto", "fqe", "step_wis", "wdr"])
    assert all(coverage >= 0.92 for coverage, _ in found.values())
    assert all(0.9 < found[name][1] < 1.3 for name in ("auto", "fqe"))
    # The weights see little of the target, so these span much of what it could be worth.
    assert all(2 < found[name][1] < 15 for name in ("step_wis", "wdr"))


def test_the_level():
    coverage, width = noisy_graph_trials([0.6, 0.4], ["fqe"], level=0.8)["fqe"]
    assert coverage == pytest.approx(0.8, abs=0.06)
    assert width == pytest.approx(1.28 / 1.96, rel=0.12)
    with pytest.raises(DataError, match=r"such as 0\.95, not 95"):
        evaluate(constant_log(5, 1, [1.0], [1.0]), level=95)


@pytest.mark.parametrize(("n", "most_width"), [(1000, 0.21), (15_000, 0.11)])
def test_a_heavy_weight_that_the_log_may_lack(n, most_width):
    behavior, target = np.array([0.4999, 0.5, 0.0001]), np.array([0.0, 0.9, 0.1])
    held, widths = [], []
    for rng in map(np.random.default_rng, range(150)):
        chances, actions = rng.uniform(0.1, 0.9, 3), rng.choice(3, (n, 1), p=behavior)
        data = Trajectories.from_arrays(
            actions=actions,
            rewards=rng.random((n, 1)) < chances[actions],
            behavior_probs=behavior[actions],
            target_probs=np.broadcast_to(target, (n, 1, 3)),
        )
        found = evaluate(data, estimators=["auto"])["auto"]
        held.append(found.lower <= target @ chances <= found.upper)
        widths.append(found.upper - found.lower)
    assert np.mean(held) >= 0.92
    assert 0.07 < np.mean(widths) < most_width


def test_a_click_rate_has_no_negative_end():
    rng = np.random.default_rng(0)
    actions = rng.choice(2, (3000, 1), p=[0.97, 0.03])
    clicks = rng.random((3000, 1)) < 0.003
    result = evaluate(
        constant_log(3000, 1, [0.97, 0.03], [0.5, 0.5], actions=actions, rewards=clicks)
    )
    assert all(0 <= x.lower < 0.003 < x.upper < 0.06 for x in result.values())


def test_a_stated_range_of_returns_holds_every_number():
    simulator = Simulator(lambda: RandomMDP(30, ending=0.2), 30)
    data = simulator.log(Fixed([0.6, 0.2, 0.2]), Fixed([0.5, 0.2, 0.3]), 100, seed=0)
    survives = np.zeros(data.n_rows)
    survives[data.last_rows] = data.terminated & (np.arange(100) % 50 > 0)
    data = replace(data, rewards=survives)
    free, held = evaluate(data), evaluate(data, return_range=(0, 1))
    strays = [name for name, x in free.items() if x.value > 1 + 1e-6]
    assert strays
    assert all(held[name].status.kind is Kind.CLIPPED for name in strays)
    assert all(0 <= x.lower <= x.value <= x.upper <= 1 for x in held.values())
    with pytest.raises(DataError, match=r"a return of 1, outside the stated 0 to 0\.5"):
        evaluate(data, return_range=(0, 0.5))


@pytest.mark.parametrize("has_features", [False, True])
def test_results_scale_with_the_rewards(has_features):
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(120, 4, 5)), rng.integers(2, size=(120, 4))
    rewards = x[..., 0] + actions + rng.normal(size=actions.shape)
    names = "auto naive is step_wis fqe mdp reg mrdr tree ih drl sa_ratio wdr magic opera slope"

    def numbers(unit):
        data = Trajectories.from_arrays(
            states=x if has_features else x[..., 0] > 0,
            actions=actions,
            rewards=rewards * unit,
            behavior_probs=np.full((120, 4, 2), 0.5),
        )
        options = {"estimators": names.split(), "function_class": "linear"}
        result = evaluate(data, target=[0.3, 0.7], **options)
        result.to_dict()
        return {n: [one / unit for one in (x.value, x.lower, x.upper)] for n, x in result.items()}

    plain = numbers(1.0)
    for scale in 2.0**565, 2.0**-565:  # about 1e170
        assert numbers(scale) == {name: pytest.approx(x, rel=1e-4) for name, x in plain.items()}


def test_a_target_that_follows_the_step_is_covered():
    target = np.broadcast_to([[0.0, 1]] + [[1, 0]] * 9, (500, 10, 2))
    trials = []
    for rng in map(np.random.default_rng, range(150)):
        actions = rng.random((500, 10)) < 0.1
        data = Trajectories.from_arrays(
            states=np.zeros((500, 10), dtype=int),
            actions=actions,
            rewards=actions * (1 + rng.normal(size=(500, 10))),
            behavior_probs=np.where(actions, 0.1, 0.9),
            target_probs=target,
        )
        trials.append(evaluate(data, 0.5, estimators=["auto", "fqe", "drl", "sa_ratio"]))
    for name in trials[0]:
        coverage, width = audit([trial[name] for trial in trials], 1.0)
        assert coverage >= 0.92, name
        assert 0.9 < width < 1.4, name
    assert trials[0]["sa_ratio"].value == pytest.approx(trials[0]["fqe"].value)


def test_more_long_episodes_give_a_better_answer():
    simulator = Simulator(lambda: RandomMDP(1000, n_observations=1000, n_actions=2), 1000)
    behavior, target = Fixed([0.5, 0.5]), Fixed([0.3, 0.7])
    truth = simulator.truth(target, 1).value
    few, many = (evaluate(simulator.log(behavior, target, n, 0))["auto"] for n in (70, 280))
    assert all(x.lower < truth < x.upper for x in (few, many))
    assert 1.5 < (few.upper - few.lower) / (many.upper - many.lower) < 3


def test_one_row_shows_that_the_target_knows_more():
    target = np.tile([0.5, 0.5], (150_000, 2, 1))
    target[77_777, 1] = [0.9, 0.1]
    data = constant_log(150_000, 2, [0.5, 0.5], [0.5, 0.5])
    result = evaluate(
        replace(data, target=Probabilities(target.reshape(-1, 2))), estimators=["fqe"]
    )
    assert any("acts on something that the state lacks" in line for line in result.warnings)


def rung(name, value, noise, depth, shared):
    own = np.random.default_rng(int(depth < np.inf and depth)).normal(size=len(shared))
    terms = shared + noise * own
    return Rung(name, Scores.of(terms - terms.mean() + value, len(terms)), depth)


@pytest.mark.parametrize(
    ("values", "chosen", "bias"),
    [
        ((0, 0.001, 0.05), "model", Margins()),
        ((0, 0.009, 0.05), "model", Margins(0, 0.007)),
        ((0, 0.1, 0.15), "middle", Margins(0, 0.03)),
        ((0, 0.1, 0.9), "top", Margins()),
    ],
)
def test_the_ladder(values, chosen, bias):
    shared = np.random.default_rng(9).normal(size=10_000)  # a standard error of 0.01
    steps = zip(("model", "middle", "top"), values, (0, 0.5, 10), (1, 2, np.inf), strict=True)
    choice = climb([rung(*step, shared) for step in steps])
    assert choice.rung.name == chosen
    assert choice.scores.bias == pytest.approx(bias, abs=0.001)


@pytest.mark.parametrize(("noise", "allowed"), [(0.1, 0.0), (1.65, 0.005), (10, 0.01)])
def test_a_guess_at_the_bias_gives_way_to_weights_that_can_check_it(noise, allowed):
    shared = np.random.default_rng(9).normal(size=10_000)
    model, top = rung("model", 0, 0, 1, shared), rung("top", 0, noise, np.inf, shared)
    model = model._replace(scores=replace(model.scores, bias=Margins(0, 0.01)))
    assert climb([model, top]).scores.bias == pytest.approx((0, allowed), abs=3e-4)


@pytest.mark.parametrize(("spread", "chosen"), [(0.95, "first"), (0.8, "second")])
def test_weights_that_look_a_little_steadier_do_not_take_over(spread, chosen):
    terms = np.random.default_rng(9).normal(size=1000)
    ladder = [
        Rung(name, Scores.of(scale * terms, 1000), np.inf)
        for name, scale in [("first", 1), ("second", spread)]
    ]
    assert climb(ladder).rung.name == chosen


@pytest.mark.parametrize(
    ("by_features", "surplus", "allowed"),
    [(0.01, 1, (0, 0.005)), (-1, 0.1, (0.01, 0)), (1, 16, (0, 0.02))],
)
def test_what_learned_features_may_leave(by_features, surplus, allowed):
    no_change = Scores.of(np.resize([-1.0, 1.0], 10_000), 10_000)  # a standard error of 0.01
    found = what_corrections_leave(no_change, by_features, surplus)
    assert found == pytest.approx(allowed, abs=1e-5)


def test_two_classes_both_have_a_say_in_the_error():
    terms = np.resize([-1.0, 1.0], 10_000)  # a standard error of 0.01
    mixed = mixture(Scores.of(terms, 10_000), Scores.of(1 + 2 * terms, 10_000))
    assert mixed.value == pytest.approx(0.2)
    assert mixed.standard_error == pytest.approx(0.01 * 2**0.5, rel=1e-3)
    assert mixed.bias == pytest.approx((0.5, 0.5))


def test_heavy_rows_that_miss_every_rare_reward_do_not_look_steady():
    """Two of the target's actions in a row are rare, and by chance none of those is paid."""
    rng = np.random.default_rng(0)
    actions = rng.random((20_000, 3)) < 0.1
    follows_one = np.column_stack([np.zeros(20_000, dtype=bool), actions[:, :-1]])
    data = Trajectories.from_arrays(
        states=0 * actions,
        actions=actions,
        rewards=(rng.random(actions.shape) < 0.01) & ~(actions & follows_one),
        behavior_probs=np.where(actions, 0.1, 0.9),
        target_probs=np.broadcast_to([0.0, 1.0], (*actions.shape, 2)),
    )
    errors = {k: x.standard_error for k, x in multistep_scores(Problem(data))}
    # The variance goes as the mean squared weight: 10 at every step, against 10, 100 and 100.
    assert errors[2] / errors[1] == pytest.approx(7**0.5, rel=0.15)


def thin_table(n_states, n_rows, target):
    """The log favours the actions that pay. Also the target's value."""
    rng = np.random.default_rng(0)
    behavior = 0.025 + 0.9 * rng.dirichlet([0.5] * 4, n_states)
    means, states = (
        rng.normal(size=behavior.shape) + 3 * behavior,
        rng.integers(n_states, size=n_rows),
    )
    actions = (rng.random((n_rows, 1)) > behavior[states].cumsum(axis=1)[:, :3]).sum(axis=1)
    data = Trajectories.from_arrays(
        states=states[:, None],
        actions=actions[:, None],
        rewards=means[states, actions][:, None] + rng.normal(size=(n_rows, 1)),
        target_probs=target(behavior)[states, None],
    )
    return data, (target(behavior) * means).sum(axis=1).mean()


def test_counts_cannot_correct_a_thin_tables_guess_at_unseen_actions():
    data, truth = thin_table(1000, 5000, lambda behavior: np.full_like(behavior, 0.25))
    for estimate in evaluate(data, estimators=["auto", "fqe"]).values():
        assert estimate.lower < truth < estimate.value - 0.2 < estimate.upper < truth + 0.7


@pytest.mark.parametrize("q", [None, np.zeros((3000, 4))], ids=["fitted Q", "given Q"])
def test_fitted_weights_share_a_thin_tables_bias(q):
    data, truth = thin_table(1000, 3000, lambda behavior: np.full_like(behavior, 0.25))
    for name, x in evaluate(data, q=q, estimators=["is", "step_wis", "wdr", "magic"]).items():
        assert x.lower < truth < x.upper < x.lower + 3.92 * (x.value - truth), name


def test_a_target_like_the_behaviour_policy_informs_its_estimate():
    data, truth = thin_table(1000, 5000, lambda behavior: 0.9 * behavior + 0.025)
    result = evaluate(data, estimators=["is"])
    assert result.diagnostics["mean_weight"] == pytest.approx(1, abs=0.03)
    assert result["is"].value == pytest.approx(truth, abs=0.1)


def test_opera_does_not_magnify_the_gap_between_members_that_vary_alike():
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(3000, 1, 3)), rng.integers(2, size=(3000, 1))
    data = Trajectories.from_arrays(
        states=x,
        actions=actions,
        rewards=np.sin(3 * x[..., 0]) * actions + rng.normal(size=actions.shape),
        behavior_probs=np.full(actions.shape, 0.5),
        target_probs=np.eye(2)[1 * (np.sin(3 * x[..., 0]) > 0)],
    )
    result = evaluate(data, estimators=["opera"], function_class=Linear("raw"))
    assert result["opera"].value == pytest.approx(1 / np.pi, abs=1 / np.pi)


def test_a_policy_does_not_differ_from_itself():
    simulator = Simulator(lambda: RandomMDP(8, n_observations=5, n_hidden=2), 8)
    policy = Fixed([0.2, 0.3, 0.5])
    data = simulator.log(policy, policy, 500, seed=0)
    gaps = compare(data, {"same": data, "again": [0.2, 0.3, 0.5]}).differences
    assert np.abs(list(gaps.values())).max() < 1e-9


def test_candidates_must_share_a_log():
    one, other = (chain(3).log(BEHAVIOR, TARGET, 50, seed) for seed in range(2))
    with pytest.raises(DataError, match="'b' is another log"):
        compare(one, {"a": one, "b": other})


def test_history_comes_before_the_propensities():
    rng = np.random.default_rng(0)
    first = rng.random(4000) < 0.5
    actions = np.column_stack([first, first ^ (rng.random(4000) < 0.1)])
    rewards = np.column_stack([0 * first, actions[:, 0] == actions[:, 1]])
    data = Trajectories.from_arrays(states=0 * actions, actions=actions, rewards=rewards)
    ranking = compare(data, {"even": [0.5, 0.5]}, history=1, estimators=["wis"])
    assert ranking.evaluations["even"]["wis"].value == pytest.approx(0.5, abs=0.01)


def test_a_state_that_tells_the_time_keeps_its_error():
    """One draw at step 5 decides a reward at step 29."""
    rng, n, horizon = np.random.default_rng(0), 1000, 30
    won = (rng.random((n, 1)) < 0.5) & (np.arange(horizon) > 5)
    data = Trajectories.from_arrays(
        actions=rng.integers(2, size=(n, horizon)),
        rewards=won * (np.arange(horizon) == horizon - 1),
        states=2 * np.arange(horizon) + won,
        target_probs=np.full((n, horizon, 2), 0.5),
        behavior_probs=np.full((n, horizon), 0.5),
    )
    assert Problem(data).scores(FQE()).standard_error == pytest.approx(0.5 / n**0.5, rel=0.05)


def cut_short(target, behavior):
    """Five steps of thirty. Each ends the episode one time in twenty, and pays once it is lit."""
    rng, n, n_actions = np.random.default_rng(0), 5000, len(target)
    lit = (rng.random((n, 5)) < 0.1 * (np.arange(5) > 0)).cumsum(axis=1) > 0
    endings = rng.geometric(0.05, n)
    return Trajectories.from_arrays(
        actions=rng.integers(2, size=(n, 5)),
        rewards=1.0 * lit,
        states=1 * lit,
        lengths=endings.clip(max=5),
        terminated=endings <= 5,
        horizon=30,
        target_probs=np.broadcast_to(target, (n, 5, n_actions)),
        behavior_probs=np.broadcast_to(behavior, (n, 5, n_actions)),
    )


def test_cuts_among_endings_do_not_look_like_a_hidden_state():
    auto = evaluate(cut_short([0.3, 0.7], [0.5, 0.5]), estimators=["auto"])["auto"]
    truth = sum(0.95**t * (1 - 0.9**t) for t in range(30))
    assert auto.status == "ok"
    assert truth - 2 < auto.lower < truth < auto.upper < truth + 2


def test_structural_doubt_counts_the_steps_beyond_a_short_log():
    scores = Problem(cut_short([0.29, 0.69, 0.02], [0.5, 0.5, 0])).scores(FQE())
    chance = 0.02 * sum(0.95**t for t in range(30))
    assert sum(scores.structural) == pytest.approx(30 * chance, rel=0.1)


def test_a_difference_with_no_known_error_has_the_range_of_a_difference():
    data = Trajectories.from_arrays(
        actions=[[0, 1, 0]],
        rewards=[[10, 11, 10.5]],
        states=[[0, 1, 0]],
        behavior_probs=np.full((1, 3), 0.5),
        target_probs=np.full((1, 3, 2), 0.5),
    )
    ranking = compare(data, {"a": data, "b": [0.1, 0.9]}, estimators=["auto"])
    assert ranking.differences[tuple(ranking.order)] == pytest.approx((0, -3, 3), abs=1e-6)
