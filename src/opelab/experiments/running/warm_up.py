"""Loading compiled loops before anything is timed. As a script, it fills every cache."""

from dataclasses import replace

import numpy as np

from opelab import estimators
from opelab.data import StateSpace
from opelab.envs import MountainCar, Simulator, ToyGraph
from opelab.evaluation.auto import Auto
from opelab.experiments.tracking.schema import empty_database
from opelab.function_classes import Linear
from opelab.policies import Fixed


def warm_up() -> None:
    policy = Fixed([0.5, 0.5])
    data = Simulator(lambda: ToyGraph(2, True), 2).log(policy, policy, n_episodes=16, seed=0)
    problem = estimators.Problem(data)
    for estimator in (
        estimators.ImportanceSampling(),
        estimators.DoublyRobust(estimators.MRDR()),
        estimators.Retrace(),
        estimators.IH(),
        estimators.MAGIC(),
        Auto(),
    ):
        problem.evaluate(estimator)


def _compile_for_logs() -> None:
    """Each layout of the arrays has machine code of its own."""
    from opelab.api import evaluate  # it loads Arrow, which starts a thread

    simulated = Simulator(lambda: ToyGraph(3, True), 3).log(
        Fixed([0.5, 0.5]), Fixed([0.4, 0.6]), 16, 0
    )
    for data in (simulated, replace(simulated, terminated=np.arange(16) < 8, horizon=4)):
        for target in (None, "uniform"):
            evaluate(data, target=target, q=np.zeros(data.target_probs.shape)).to_dict()
    policy = Fixed([0.2, 0.3, 0.5])
    evaluate(Simulator(MountainCar, 50).log(policy, policy, 4, 0), estimators=["auto", "tree"])
    many_features = np.random.default_rng(0).normal(size=(simulated.numbered_states()[0].size, 20))
    space = StateSpace(len(many_features), many_features)
    problem = estimators.Problem(replace(simulated, space=space), function_class=Linear())
    problem.evaluate(estimators.IH())


if __name__ == "__main__":
    warm_up()
    _compile_for_logs()
    empty_database()
    import matplotlib.font_manager  # noqa: F401 (its first import lists the machine's fonts)
