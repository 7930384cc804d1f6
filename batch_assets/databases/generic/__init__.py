"""Any other SQLAlchemy dialect, as a source."""
