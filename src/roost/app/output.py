"""`output_type=`: the schema that the model is given, and the check on its answer."""

import re
from typing import Any

from msgspec import Raw
from pydantic import TypeAdapter, ValidationError

from roost.errors import AppError, ToolError
from roost.kernel.values import excerpt, raw
from roost.tools.results import to_json
from roost.tools.schemas import without

_FENCE = re.compile(r"```(?:json)?\s*(.*)```", re.DOTALL | re.IGNORECASE)


class Output:
    def __init__(self, agent: str, output_type: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(output_type)
            self.schema = raw(without(self._adapter.json_schema(), "title"))
        except Exception as error:
            raise AppError(
                "invalid_agent",
                f"Agent {agent!r} has output_type={output_type!r}, which has no JSON schema. "
                "Give a pydantic model, a dataclass, or a type such as list[str].",
            ) from error

    def parse(self, text: str) -> Raw:
        fenced = _FENCE.fullmatch(text.strip())
        try:
            value = self._adapter.validate_json(fenced[1] if fenced else text)
            return to_json(self._adapter.dump_python(value, by_alias=True))
        except ValidationError as invalid:
            errors = invalid.errors(include_url=False, include_input=False)[:10]
            faults = "; ".join(f"{'.'.join(map(str, error['loc'])) or 'answer'}: {error['msg']}" for error in errors)
            raise ToolError(f"The answer does not fit the schema. {excerpt(faults, 2000)}.") from None
        except Exception as error:
            raise ToolError(
                f"The answer does not fit the schema: checking it raised {type(error).__name__}."
            ) from error
