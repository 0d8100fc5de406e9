"""The benchmark claim: what the runs show, and whether that may be published."""
