"""The connector gate: four steps that judge what a connector recorded and did."""
