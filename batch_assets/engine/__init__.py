"""A load's life: `starting`, then for each iteration `iterations.begin`, `worker.work` and `concluding.conclude`."""
