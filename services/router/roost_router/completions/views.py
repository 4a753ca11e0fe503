"""The shapes of OpenAI's responses."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

FinishReason = Literal["stop", "length"]


class PromptDetails(Struct):
    cached_tokens: int


class CompletionUsage(Struct):
    """Summed over the run's model calls, its sub-agents' included."""

    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptDetails


class ChatAnswer(Struct, frozen=True):
    content: str
    role: Literal["assistant"] = "assistant"
    refusal: None = None


class Choice(Struct, frozen=True):
    message: ChatAnswer
    finish_reason: FinishReason
    index: int = 0
    logprobs: None = None


class Completion(Struct, frozen=True):
    id: str
    created: int
    model: str
    choices: list[Choice]
    usage: CompletionUsage
    object: Literal["chat.completion"] = "chat.completion"


class ChunkChoice(Struct, frozen=True):
    delta: dict[str, str]
    finish_reason: FinishReason | None = None
    index: int = 0
    logprobs: None = None


class Chunk(Struct, frozen=True):
    id: str
    created: int
    model: str
    choices: list[ChunkChoice]
    usage: CompletionUsage | UnsetType | None = UNSET
    object: Literal["chat.completion.chunk"] = "chat.completion.chunk"


class ModelView(Struct, frozen=True):
    """An agent. It has no date of creation."""

    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "roost"


class ModelList(Struct, frozen=True):
    data: list[ModelView]
    object: Literal["list"] = "list"


class OpenAIProblem(Struct, frozen=True):
    code: str
    message: str
    type: str
    param: str | None


class OpenAIError(Struct, frozen=True):
    error: OpenAIProblem
