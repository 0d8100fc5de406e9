"""A seeded, synthetic study."""
