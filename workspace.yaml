load_from:
  - python_module:
      module_name: corpus_assets.orchestration.sample
      location_name: sample
