"""An app as its author writes it, and as a worker runs it."""
