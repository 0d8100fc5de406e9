# `dagster dev` in this folder serves the study in $RUHROH_STUDY, or else the demo.
load_from:
  - python_module:
      module_name: ruhroh_assets.defs.location
      location_name: ruhroh_assets
