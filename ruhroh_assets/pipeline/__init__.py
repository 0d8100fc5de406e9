"""One module per asset: what it reads, computes and checks. Nothing here knows Dagster."""
