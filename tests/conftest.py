import gc
import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
os.environ.pop("MLFLOW_TRACKING_URI", None)
# The tests run in parallel already. Those that need threads or workers ask for them.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"):
    os.environ[name] = "1"
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"  # its idle threads sleep at once, and do not spin

gc.set_threshold(100_000, 20, 20)  # as the command does: imports and configs make little garbage

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Or one worker would sit idle at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("long"))


@pytest.fixture(autouse=True)
def _thawed():
    """The command freezes all objects, as it expects to be its process's last act."""
    yield
    gc.unfreeze()
