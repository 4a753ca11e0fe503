"""The one place where a tool's code is called."""
