"""How `run` and `replay` drive a load: their processes, signals and Dagster runs."""
