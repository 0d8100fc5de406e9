"""Patterns of wasted work, and whether the evidence confirms them."""
