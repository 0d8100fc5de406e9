"""Session state in, distilled intent out. No conversation crosses to a paid API."""
