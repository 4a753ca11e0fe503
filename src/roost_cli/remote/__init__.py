"""The commands that are clients of the HTTP API. Their modules load only typer until one of them runs."""
