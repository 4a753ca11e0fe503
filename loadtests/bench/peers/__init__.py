"""Other agent frameworks, doing the same turn. They run in an environment of their own."""
