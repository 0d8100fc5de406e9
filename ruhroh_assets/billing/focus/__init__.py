"""FOCUS, the FinOps billing format: pinned inputs, validation, import and updates."""
