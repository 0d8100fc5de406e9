"""How many more runs would settle what is open, and what they would cost."""
