"""The loop shapes that ship with Roost. Each is a pure function of a run's record."""
