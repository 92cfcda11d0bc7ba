"""A model with fixed answers, speaking OpenAI's Responses API and Anthropic's Messages API."""

import itertools
import json

SYSTEM = "You help home bakers. Answer in one sentence."
WITH_TOOL = "Is the Porto kitchen warm enough to proof dough?"
STREAMED = "Why score a loaf before baking?"
FAILING = "Can I bake with seawater?"
CACHED = "Wie lange ruht Roggenteig? 発酵の時間 🍞"
ANSWERS = {
    "How wet should ciabatta dough be?": "Use about 80 g of water for each 100 g of flour.",
    WITH_TOOL: "Yes, it is 26 C in the Porto kitchen.",
    STREAMED: "A cut decides where the crust opens as the loaf rises.",
    FAILING: None,
    CACHED: "Etwa 60–90 Minuten bei 28 °C. 温かい場所で 🥖",
}
TOOL, ARGUMENTS = "kitchen_temperature", {"city": "Porto"}
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_numbers = itertools.count(1)


def kitchen_temperature(city: str) -> str:
    """The temperature of the kitchen in a city."""
    return f"26 C in {city}"


def answer(path, request):
    """The status, content type and body of the reply."""
    sent = json.dumps(request.get("input") or request["messages"], ensure_ascii=False)
    question = next(question for question in ANSWERS if question in sent)
    if question == FAILING:
        error = {"type": "invalid_request_error", "message": "The request was refused."}
        return 400, "application/json", json.dumps({"type": "error", "error": error})
    text = None if question == WITH_TOOL and "26 C" not in sent else ANSWERS[question]
    tokens = 20 + len(sent) // 4, len(text or TOOL) // 3, 2048 if question == CACHED else 0
    speak = _responses if path.endswith("/responses") else _messages
    reply, events = speak(next(_numbers), request["model"], text, *tokens)
    if not request.get("stream"):
        return 200, "application/json", json.dumps(reply)
    lines = (
        f"event: {kind}\ndata: {json.dumps({'type': kind, **rest})}\n\n" for kind, rest in events
    )
    return 200, "text/event-stream", "".join(lines)


def _responses(number, model, text, fresh, made, cached):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [part]}
    if text is None:
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
        item |= {"name": TOOL, "arguments": json.dumps(ARGUMENTS)}
    item["status"] = "completed"
    usage = {"input_tokens": fresh + cached, "output_tokens": made}
    usage |= {"total_tokens": fresh + cached + made}
    usage["input_tokens_details"] = {"cached_tokens": cached, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    reply = {"id": f"resp_{number}", "object": "response", "created_at": 0, "model": model}
    reply |= {"status": "completed", "output": [item], "usage": usage}
    reply |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    return reply, [
        ("response.created", {"response": reply | {"output": [], "usage": None}}),
        ("response.output_item.added", {"output_index": 0, "item": item | {"content": []}}),
        ("response.content_part.added", place | {"part": part | {"text": ""}}),
        *(("response.output_text.delta", place | {"delta": half}) for half in _halves(text)),
        ("response.output_item.done", {"output_index": 0, "item": item}),
        ("response.completed", {"response": reply}),
    ]


def _messages(number, model, text, fresh, made, cached):
    block = {"type": "text", "text": text}
    if text is None:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": TOOL, "input": ARGUMENTS}
    usage = {"input_tokens": fresh, "output_tokens": made, "cache_read_input_tokens": cached}
    usage["cache_creation_input_tokens"] = 300 if cached else 0
    stop = {"stop_reason": "end_turn" if text else "tool_use", "stop_sequence": None}
    reply = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
    reply |= {"content": [block], "usage": usage, **stop}
    opening = reply | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    deltas = ({"type": "text_delta", "text": half} for half in _halves(text))
    return reply, [
        ("message_start", {"message": opening}),
        ("content_block_start", {"index": 0, "content_block": block | {"text": ""}}),
        *(("content_block_delta", {"index": 0, "delta": delta}) for delta in deltas),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": stop, "usage": usage}),
        ("message_stop", {}),
    ]


def _halves(text):
    return [text[:20], text[20:]] if text else []
