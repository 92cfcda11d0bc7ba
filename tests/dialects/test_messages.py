import pytest

from tracegrade.dialects import read_messages

ASKED = {
    "role": "assistant",
    "content": "",
    "toolCalls": [{"id": "1", "name": "f", "input": {"x": 1}}],
}
TOLD = {"role": "tool", "content": "r", "toolCallId": "1"}
SYSTEM, USER = {"role": "system", "content": "s"}, {"role": "user", "content": "q"}

REQUESTS = {
    "OpenAI chat": {
        "messages": [
            {"role": "developer", "content": "s"},
            {"role": "user", "content": [{"type": "text", "text": "q"}]},
            {
                "role": "assistant",
                "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": '{"x": 1}'}}],
            },
            {"role": "tool", "tool_call_id": "1", "content": "r"},
        ]
    },
    "OpenAI Responses": {
        "instructions": "s",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "q"}]},
            {"type": "reasoning", "content": []},
            {
                "type": "function_call",
                "id": "f9",
                "call_id": "1",
                "name": "f",
                "arguments": '{"x":1}',
            },
            {"type": "function_call_output", "call_id": "1", "output": "r"},
        ],
    },
    "Anthropic": {
        "system": [{"type": "text", "text": "s", "cache_control": {}}],
        "messages": [
            USER,
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "hm"},
                    {"type": "tool_use", "id": "1", "name": "f", "input": {"x": 1}},
                ],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "1", "content": "r"}],
            },
        ],
    },
    "Gemini": {
        "config": {"system_instruction": {"role": "user", "parts": [{"text": "s"}]}},
        "contents": [
            {"role": "user", "parts": [{"text": "q"}]},
            {
                "role": "model",
                "parts": [
                    {"text": "hm", "thought": True},
                    {"functionCall": {"id": "1", "name": "f", "args": {"x": 1}}},
                ],
            },
            {
                "role": "user",
                "parts": [{"functionResponse": {"id": "1", "response": {"result": "r"}}}],
            },
        ],
    },
    "LangChain": [
        ["system", "s"],
        {"lc": 1, "id": ["langchain", "HumanMessage"], "kwargs": {"content": "q"}},
        {
            "type": "ai",
            "data": {"content": "", "tool_calls": [{"id": "1", "name": "f", "args": {"x": 1}}]},
        },
        {"type": "tool", "content": "r", "id": "m4", "tool_call_id": "1"},
    ],
    "Genkit": [
        {"role": "system", "content": [{"text": "s"}]},
        {"role": "user", "content": [{"text": "q"}]},
        {
            "role": "model",
            "content": [{"toolRequest": {"ref": "1", "name": "f", "input": {"x": 1}}}],
        },
        {"role": "tool", "content": [{"toolResponse": {"ref": "1", "output": "r"}}]},
    ],
}


@pytest.mark.parametrize("shape", REQUESTS)
def test_every_shape_reads_the_same(shape):
    assert read_messages(REQUESTS[shape], "user") == [SYSTEM, USER, ASKED, TOLD]


def test_a_prompts_parts_are_lines_and_a_replys_are_pieces():
    parts = [{"text": "a"}, {"inline_data": {"data": "AA=="}}, {"text": "b"}]
    assert read_messages({"parts": parts}, "user") == [
        {"role": "user", "content": "a\nb", "media": 1}
    ]
    assert read_messages({"parts": parts}, "assistant")[0]["content"] == "ab"


def test_documents_added_to_a_message_come_before_the_question():
    parts = [{"text": "q"}, {"text": "facts", "metadata": {"purpose": "context"}}]
    messages = read_messages({"role": "user", "content": parts}, "user")
    assert [message["content"] for message in messages] == ["facts", "q"]


def test_only_the_first_of_several_choices_is_the_reply():
    choices = [{"message": {"role": "assistant", "content": text}} for text in "ab"]
    assert read_messages({"choices": choices}, "assistant") == [
        {"role": "assistant", "content": "a"}
    ]


def test_a_refusal_is_the_reply():
    reply = {"role": "assistant", "content": None, "refusal": "No."}
    assert read_messages(reply, "assistant")[0]["content"] == "No."
