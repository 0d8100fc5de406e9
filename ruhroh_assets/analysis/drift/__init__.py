"""Whether a target changed against its baseline, all else being equal."""
