"""A load's life: `start`, then for each iteration `iterations.begin`, `worker` and `iteration_end`."""
