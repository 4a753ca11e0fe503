"""A deterministic simulation: the real kernel, runner and worker, in a world that one seed decides."""
