"""What an accepted outcome from an AI agent really costs, with the evidence."""
