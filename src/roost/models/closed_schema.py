"""A JSON Schema cut down to what Anthropic can enforce. The kernel validates the answer against the whole of it."""

from typing import Any

from roost.models.draft import Json

_KEPT = ("type", "title", "description", "enum", "const", "required")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_MAX_NODES = 2000


class _Inexpressible(Exception):
    """Closing this schema would forbid answers that it allows."""


def close(schema: Json) -> Json | None:
    """None for a schema with recursion, a tuple, a mapping or a value of any type."""
    definitions = schema.get("$defs", {})
    nodes = 0

    def visit(node: Any, within: tuple[str, ...]) -> Json:
        nonlocal nodes
        nodes += 1
        if nodes > _MAX_NODES or not isinstance(node, dict) or node.keys() & {"prefixItems", "allOf"}:
            raise _Inexpressible
        if "$ref" in node:
            name = node["$ref"].removeprefix("#/$defs/")
            if name in within:
                raise _Inexpressible
            return visit(definitions.get(name), (*within, name))
        if choices := node.get("anyOf") or node.get("oneOf"):
            return {"anyOf": [visit(choice, within) for choice in choices]}
        closed = {name: node[name] for name in _KEPT if name in node}
        values = node.get("enum", [node.get("const")])
        if not closed.keys() & {"type", "enum", "const"} or any(isinstance(value, dict | list) for value in values):
            raise _Inexpressible
        if node.get("format") in _FORMATS:
            closed["format"] = node["format"]
        if node.get("type") == "array":
            closed["items"] = visit(node.get("items"), within)
        elif node.get("type") == "object":
            if not node.get("properties") or node.get("additionalProperties", False) is not False:
                raise _Inexpressible
            closed["properties"] = {name: visit(value, within) for name, value in node["properties"].items()}
            closed["additionalProperties"] = False
        return closed

    try:
        return visit(schema, ())
    except _Inexpressible:
        return None
