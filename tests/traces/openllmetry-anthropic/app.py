import capturing
import scripted_model as script
from anthropic import Anthropic
from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

AnthropicInstrumentor().instrument(tracer_provider=capturing.start())
client = Anthropic()
SETTINGS = {"model": "claude-sonnet-4-5", "max_tokens": 200, "system": script.SYSTEM}
TOOLS = [{"name": script.TOOL, "input_schema": script.PARAMETERS}]


def ask(question, stream, row):
    messages = [{"role": "user", "content": question}]
    with capturing.app_span():
        while True:
            if stream:
                with client.messages.stream(messages=messages, **SETTINGS) as events:
                    list(events)
                    reply = events.get_final_message()
            else:
                reply = client.messages.create(messages=messages, tools=TOOLS, **SETTINGS)
            usage = reply.usage
            in_cache = usage.cache_read_input_tokens + usage.cache_creation_input_tokens
            capturing.count(row, usage.input_tokens + in_cache, usage.output_tokens)
            (block,) = reply.content
            if block.type == "text":
                return block.text
            row["tools"].append(block.name)
            result = {"type": "tool_result", "tool_use_id": block.id}
            result["content"] = script.kitchen_temperature(**block.input)
            messages += [
                {"role": "assistant", "content": [block.model_dump(exclude_none=True)]},
                {"role": "user", "content": [result]},
            ]


capturing.record(ask)
