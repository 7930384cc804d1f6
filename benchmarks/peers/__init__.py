"""What an expert would write instead of using batch_assets. Each runs as `python -m MODULE URL`."""
