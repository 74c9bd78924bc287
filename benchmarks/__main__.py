"""Run every benchmark, or those named, and rewrite their figures in docs/."""

import subprocess
import sys

SPEED = [
    "tabular",
    "neural",
    "logs",
    "reading",
    "features",
    "decision_speed",
    "scale",
    "everything",
]
ACCURACY = ["paper", "stability", "ih", "coverage", "heavy_weights", "suite", "ranking"]
ACCURACY += ["decisions", "risk", "continuous", "many_actions", "control"]

for name in sys.argv[1:] or SPEED + ACCURACY:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
