"""`verify`: what a public bundle proves, from the bundle alone."""
