"""Model providers, spoken to in their own wire formats."""
