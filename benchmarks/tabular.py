"""The paper's tabular benchmark, against its authors' code (COBS)."""

from collections.abc import Iterator

from threadpoolctl import threadpool_limits

from benchmarks.measure import fresh_run, publish_table, seconds
from opelab import estimators as e
from opelab.envs import Simulator, ToyGraph
from opelab.policies import Fixed

# CPU seconds for one seed, measured on a two-core machine; Table 12 with a quarter of its data.
COBS_TABLE8, COBS_TABLE12 = 90, 217


def paper_cells(lam: float) -> list[e.Estimator]:
    direct = [e.MDP(), e.Reg(), e.MRDR(), e.FQE(), e.Retrace(lam), e.QLambda(lam)]
    cells = [e.Naive(), e.IH()]
    cells += [e.ImportanceSampling(step, norm) for step in (False, True) for norm in (False, True)]
    for q in [*direct, e.TreeBackup(lam)]:
        cells += [q, e.DoublyRobust(q), e.DoublyRobust(q), e.DoublyRobust(q, True), e.MAGIC(q)]
    return cells


def estimation(n_episodes: int, horizon: int) -> float:
    simulator = Simulator(lambda: ToyGraph(horizon, stochastic_transitions=True), horizon)
    data = simulator.log(Fixed([0.2, 0.8]), Fixed([0.8, 0.2]), n_episodes, seed=77)

    def run() -> None:
        problem = e.Problem(data, 0.98)
        for cell in paper_cells(1.0):
            problem.evaluate(cell)

    with threadpool_limits(1):
        return seconds(run)


def rows() -> Iterator[list[str]]:
    base = estimation(1024, 16)
    yield ["41 cells of one Table 8 seed, in Python", f"{base:.3f} s", f"{COBS_TABLE8 / base:.0f}"]
    for what, size in [("episodes", (10240, 16)), ("horizon", (1024, 160))]:
        yield [f"... ten times the {what}", f"{estimation(*size) / base:.1f} times as long", ""]
    table8 = fresh_run("experiment=table8", repeats=3)
    yield ["`experiment=table8`", str(table8), f"{10 * COBS_TABLE8 / table8.seconds:.0f}"]
    table12 = fresh_run("experiment=table12")
    yield ["`experiment=table12`", str(table12), f"over {10 * COBS_TABLE12 / table12.seconds:.0f}"]
    two_seeds = fresh_run("experiment=table12", "n_seeds=2")
    yield ["... on two seeds", str(two_seeds), ""]
    for override in ("n_episodes=10240", "env.horizon=2500"):
        cost = fresh_run("experiment=table12", "n_seeds=2", override)
        yield [
            f"... on two seeds, `{override}`",
            f"{cost}: {cost.seconds / two_seeds.seconds:.1f} times as long",
            "",
        ]


def main() -> None:
    publish_table("speed.md", "tabular", ["What", "Cost", "Times faster than COBS"], rows())


if __name__ == "__main__":
    main()
