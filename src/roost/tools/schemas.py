"""Edits and digests of JSON schemas."""

import hashlib
from typing import Any

from roost.tools.arguments import write

_NAMED_SCHEMAS = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"})
_DATA = frozenset({"default", "const", "enum", "examples", "discriminator", "dependentRequired"})


def without(schema: Any, *keywords: str) -> Any:
    """A copy with these keywords left out. A property or a default that has such a name stays."""
    if isinstance(schema, list):
        return [without(item, *keywords) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {}
    for key, value in schema.items():
        if key in keywords:
            continue
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            result[key] = {name: without(item, *keywords) for name, item in value.items()}
        else:
            result[key] = value if key in _DATA else without(value, *keywords)
    return result


def fingerprint(schema: dict[str, Any]) -> str:
    return hashlib.sha256(write(without(schema, "title", "description", "examples"))).hexdigest()[:16]
