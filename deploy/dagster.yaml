# Dagster's settings for a cluster. Every machine has a copy in its $DAGSTER_HOME.
# docs/deployment.md has the steps.
storage:
  postgres:
    postgres_url: {env: RUHROH_POSTGRES_URL}

run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker: {env: CELERY_BROKER_URL}
    backend: {env: CELERY_RESULT_BACKEND}

# Set this to the number of workers. Other runs then wait in Dagster's queue, where the UI shows them.
concurrency: {runs: {max_concurrent_runs: 2}}

run_monitoring:
  enabled: true
  poll_interval_seconds: 30
  # While a worker is down, a run may wait for as long as another one takes.
  start_timeout_seconds: 1800

# A run's events are in PostgreSQL. Its raw output would lie on a worker, out of the UI's reach.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

telemetry: {enabled: false}
nux: {enabled: false}
