# For `dagster dev` in this folder. `ruhroh-assets ui` keeps its settings in the study instead.
storage:
  sqlite: {base_dir: .dagster}
telemetry: {enabled: false}
nux: {enabled: false}
concurrency: {runs: {max_concurrent_runs: 2}}
