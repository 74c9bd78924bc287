"""Hydra jobs, their result files, and all reading and writing of MLflow."""

import os

# MLflow reads these as it is imported. Without them it reports usage and fetches a catalogue.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # `resume` can log it later
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
