#!/bin/sh
# One worker, which runs one window at a time. docs/deployment.md has the steps.
set -eu
: "${RUHROH_STUDY:?}" "${RUHROH_POSTGRES_URL:?}" "${DAGSTER_HOME:?}"
: "${CELERY_BROKER_URL:?}" "${CELERY_RESULT_BACKEND:?}"

# Without --disable-prefetch, a busy worker reserves the next run, and takes it along if it dies.
exec celery --app dagster_celery.app worker --queues dagster --hostname "${1:-worker}@%h" \
  --concurrency 1 --disable-prefetch --loglevel INFO
