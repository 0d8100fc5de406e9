"""What usage costs at the rates of a price list or of the user's own table."""
