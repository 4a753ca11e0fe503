"""The router: Roost's public HTTP API."""
