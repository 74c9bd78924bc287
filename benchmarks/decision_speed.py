"""A whole decision on a large log: four targets, three metrics, segments and the page."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.features import Shape, write_file
from benchmarks.measure import command, publish_table, scratch

N_EPISODES, N_DAYS, N_NOISE = 45_100, 10, 17  # about 400,000 rows of 20 features
BOLDNESS = (1.0, 0.9, 0.3, -0.5)
TARGETS = [f"--target=t{i}=columns:t{i}_" for i in range(4)]
NAMED = ["--column=reward=revenue", "--features=engagement,fatigue,plan,noise*"]
WHOLE = [*TARGETS, "--metric=clicked", "--metric=unsubscribed:lower", "--by=plan"]
CASES = {
    "The campaign: one target and one metric": ["campaign.parquet", *NAMED, TARGETS[0]],
    "... four targets, three metrics and three segments": ["campaign.parquet", *NAMED, *WHOLE],
    "... the same from CSV": ["campaign.csv", *NAMED, *WHOLE],
    "... with `--cluster` and `--risk` too": [
        *("campaign.parquet", *NAMED, *WHOLE, "--cluster=user", "--risk=0.1")
    ],
    "20 steps and four actions: four targets, three metrics and 30 segments": [
        *("logged.parquet", *WHOLE)
    ],
    "... with no propensities": ["unlogged.parquet", *WHOLE],
}


def write_files(folder: Path) -> None:
    import pandas
    from examples.make_messages_log import policy, simulate

    rng, targets = np.random.default_rng(0), {f"t{i}_": policy(x) for i, x in enumerate(BOLDNESS)}
    log = simulate(policy(0), N_EPISODES, 2, targets, n_days=N_DAYS, campaigns_each=3)
    log = log.assign(**{f"noise{j}": rng.normal(size=len(log)) for j in range(N_NOISE)})
    log.to_parquet(folder / "campaign.parquet")
    log.to_csv(folder / "campaign.csv", index=False, float_format="%.6g")

    write_file(Shape(20_000, 20, 20, n_targets=4), str(path := folder / "logged.parquet"))
    log = pandas.read_parquet(path)
    log["clicked"] = rng.random(len(log)) < 0.1 + 0.1 * (log["obs_4"] > 1)
    log["unsubscribed"] = rng.random(len(log)) < 0.01 * (1 + log["action"])
    log["plan"] = log["episode"] % 30
    log.to_parquet(path)
    log.drop(columns="behavior_prob").to_parquet(folder / "unlogged.parquet")


def rows() -> Iterator[list[str]]:
    with scratch() as folder:
        # In another process, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, "-m", "benchmarks.decision_speed", folder], check=True)
        for title, options in CASES.items():
            costs = (command("evaluate", *options, "--report", folder=folder) for _ in range(2))
            yield [title, str(min(costs))]


if __name__ == "__main__":
    if sys.argv[1:]:
        write_files(Path(sys.argv[1]))
    else:
        publish_table("speed.md", "decision", ["Question", "`opelab evaluate --report`"], rows())
