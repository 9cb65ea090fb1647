telemetry:
  enabled: false
nux:  # the dialog that asks for an e-mail address
  enabled: false
concurrency:  # one build at a time has the lock, so the others wait in the queue
  pools:
    granularity: run
    default_limit: 1
run_queue:
  dequeue_interval_seconds: 1
