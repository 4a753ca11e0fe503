"""Memory that outlasts the context window: the tools that `Agent(memory=...)` gives its model."""
