"""The project that `roost init` writes."""
