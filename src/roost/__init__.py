"""Roost: a runtime for stateful LLM agents."""
