load_from:
  - python_module: batch_assets.definitions
