"""Seeded random faults under real loads: `make chaos`."""
