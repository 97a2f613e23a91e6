"""What the demo's agent asks of a model, and the transcript messages that the answers become."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from keeper_core.demo.protocol import Json


@dataclass(frozen=True)
class Prompt:
    key: str
    model: str
    messages: Sequence[Json]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Json = field(default_factory=dict)
    output: str = "ok"


@dataclass(frozen=True)
class Answer:
    """The model's reply to one call.

    `prompt_tokens` includes the cached ones, and is None from a model that reports no usage.
    """

    text: str = ""
    thinking: str = ""
    tool: ToolCall | None = None
    prompt_tokens: int | None = None
    cached_tokens: int = 0
    output_tokens: int = 10
    error: str = ""


Model = Callable[[Prompt], Awaitable[Answer]]


def text_message(role: str, text: str) -> Json:
    return {"role": role, "content": [{"type": "text", "text": text}]}


def assistant_message(answer: Answer, model: str, prices: Json, call_id: str) -> Json:
    content: list[Json] = [{"type": "thinking", "thinking": answer.thinking}] if answer.thinking else []
    if answer.text:
        content.append({"type": "text", "text": answer.text})
    if tool := answer.tool:
        content.append({"type": "toolCall", "id": call_id, "name": tool.name, "arguments": tool.arguments})
    provider, _, name = model.partition("/")
    ending = {"stopReason": "toolUse" if answer.tool else "stop"}
    return {
        "role": "assistant",
        "content": content,
        "provider": provider,
        "model": name,
        "usage": _usage(answer, prices),
        **({"stopReason": "error", "errorMessage": answer.error} if answer.error else ending),
    }


def tool_result(tool: ToolCall, call_id: str) -> Json:
    return {**text_message("toolResult", tool.output), "toolCallId": call_id, "toolName": tool.name}


def nested_call(outer: ToolCall, call_id: str) -> Json:
    """The row of the real call, which Tool Search makes for the model's `tool_call`."""
    ids = {"toolCallId": f"{call_id}-1", "parentToolCallId": call_id, "toolName": outer.arguments["id"]}
    result = {"content": [{"type": "text", "text": outer.output}]}
    details = ids | {"input": outer.arguments.get("args", {}), "result": result, "isError": False}
    return {"role": "custom", "customType": "openclaw.nested-tool.v1", "content": "", "details": details}


def _usage(answer: Answer, prices: Json) -> Json:
    prompt = answer.prompt_tokens or 0
    counts = {
        "input": prompt - answer.cached_tokens,
        "output": answer.output_tokens if prompt else 0,
        "cacheRead": answer.cached_tokens,
        "cacheWrite": 0,
    }
    bands = [band for band in prices.get("tieredPricing", []) if band["range"][0] <= prompt]
    rates = bands[-1] if bands else prices
    cost = sum(count * rates.get(name, 0) for name, count in counts.items()) / 1e6
    return {**counts, "totalTokens": sum(counts.values()), "cost": {"total": cost}}
