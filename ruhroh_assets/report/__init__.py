"""How a window is shown: its answer, its assets' views, its report and its export."""
