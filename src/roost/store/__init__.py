"""Where chains live: one interface, Postgres behind it, and an in-memory twin."""
