"""Governs the official SDKs where they send HTTP, so that every attempt passes one gate."""
