"""A whole decision on a large log: four targets, three metrics, segments and the page."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import command, publish_table, scratch

N_EPISODES, N_DAYS, N_NOISE = 43_500, 10, 17  # about 400,000 rows of 20 features
BOLDNESS = {"a": 1.0, "b": 0.9, "c": 0.3, "d": -0.5}
NAMED = ["--column=reward=revenue", "--features=engagement,fatigue,plan,noise*", "--report"]
TARGETS = [f"--target={name}=columns:{name}_" for name in BOLDNESS]
WHOLE = [*TARGETS, "--metric=clicked", "--metric=unsubscribed:lower", "--by=plan"]
CASES = {
    "One target and one metric": ("parquet", TARGETS[:1]),
    "Four targets, three metrics and a `--by`": ("parquet", WHOLE),
    "... from CSV": ("csv", WHOLE),
    "... with `--cluster` and `--risk`": ("parquet", [*WHOLE, "--cluster=user", "--risk=0.1"]),
}


def write_files(folder: Path) -> None:
    from examples.make_messages_log import policy, simulate

    targets = {f"{name}_": policy(x) for name, x in BOLDNESS.items()}
    log = simulate(policy(0), N_EPISODES, 2, targets, n_days=N_DAYS, campaigns_each=3)
    noise = np.random.default_rng(0).normal(size=(N_NOISE, len(log)))
    log = log.assign(**{f"noise{j}": values for j, values in enumerate(noise)})
    log.to_parquet(folder / "log.parquet")
    log.to_csv(folder / "log.csv", index=False, float_format="%.6g")
    print(f"{len(log):,} rows")


def rows() -> Iterator[list[str]]:
    with scratch() as folder:
        # In another process, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, "-m", "benchmarks.decision_speed", folder], check=True)
        for title, (suffix, options) in CASES.items():
            line = ("evaluate", f"log.{suffix}", *NAMED, *options)
            yield [title, str(min(command(*line, folder=folder) for _ in range(2)))]


if __name__ == "__main__":
    if sys.argv[1:]:
        write_files(Path(sys.argv[1]))
    else:
        publish_table("speed.md", "decision", ["Question", "`opelab evaluate --report`"], rows())
