"""`opelab ui`: MLflow's server, trimmed, on loopback."""

import os
import socket
import sys

from opelab.experiments.database import SQLITE, connect, sqlite_path, tracking_uri

RUNS_BY_MSE = (
    "/#/experiments/{}/runs?workflowType=machine_learning"
    "&orderByKey=metrics.%60mse%60&orderByAsc=true"
)


def serve(port: int, experiment_name: str) -> int:
    uri = tracking_uri()
    experiment = None
    if not uri.startswith(SQLITE) or sqlite_path(uri).exists():
        experiment = connect(uri).get_experiment_by_name(experiment_name)
    if experiment is None:
        return _refuse(f"no runs of the experiment '{experiment_name}' here; `opelab run` first")
    page = RUNS_BY_MSE.format(experiment.experiment_id)
    if uri.startswith(("http://", "https://")):
        print(f"Runs by MSE: {uri.rstrip('/')}{page}")
        return 0
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        return _refuse(f"cannot listen on port {port} ({error}); choose another with --port")

    print(f"Runs by MSE: http://127.0.0.1:{port}{page}", flush=True)
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    # The URI goes by the environment, since it may hold a password.
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return os.execve(sys.executable, [*command, "--workers", "1"], os.environ | settings)


def _refuse(message: str) -> int:
    print(f"opelab: {message}", file=sys.stderr)
    return 2
