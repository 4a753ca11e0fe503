"""Model providers, spoken to in their own wire formats."""

from roost.models.formats import render

__all__ = ["render"]
