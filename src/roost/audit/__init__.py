"""Checking an exported chain, and rebuilding its model requests, with no server and no app."""
