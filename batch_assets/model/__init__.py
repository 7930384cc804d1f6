"""What users declare and what the layers above agree on. Nothing here does I/O."""
