"""Dagster wiring: assets, checks, the job and the sensor."""
