# Dagster's settings for a deployment. Its folder is DAGSTER_HOME; docs/own-dagster.md has the commands.
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL

telemetry:
  enabled: false

nux:
  enabled: false

retention:
  sensor:
    purge_after_days:
      skipped: 1
      failure: 7

concurrency:  # one build at a time has the lock, so the others wait in the queue
  pools:
    granularity: run
    default_limit: 1
