"""batch_assets against hand-written loops and dlt. Run it with `make bench`."""
