"""What follows from the planes: the frontier and the claim."""
