"""Govern an agent's paid calls, and record them as evidence."""
