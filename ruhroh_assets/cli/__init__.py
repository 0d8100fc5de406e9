"""The `ruhroh-assets` command."""
