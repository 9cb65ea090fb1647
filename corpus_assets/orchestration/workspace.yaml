load_from:
  - python_module:
      module_name: corpus_assets.orchestration.location
      # Dagster stores the state of sensors and schedules under this name, so it must not change.
      location_name: corpus_assets.graph.location
