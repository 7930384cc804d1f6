"""Seeded random kills over real `batch-assets run` loads: `make chaos`."""
