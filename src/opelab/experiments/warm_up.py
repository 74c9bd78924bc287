"""Loading compiled loops before anything is timed. As a script, it compiles them for good."""

from functools import cache

from opelab import estimators
from opelab.envs import Simulator, ToyGraph
from opelab.policies import Fixed


@cache
def warm_up(*, with_solver: bool) -> None:
    policy = Fixed([0.5, 0.5])
    data = Simulator(lambda: ToyGraph(2, True), 2).log(policy, policy, n_episodes=16, seed=0)
    problem = estimators.Problem(data)
    for estimator in (
        estimators.ImportanceSampling(),
        estimators.DoublyRobust(estimators.MRDR()),
        estimators.Retrace(),
    ):
        problem.evaluate(estimator)
    if with_solver:
        import cvxpy  # noqa: F401

        problem.evaluate(estimators.MAGIC())


if __name__ == "__main__":
    warm_up(with_solver=True)
