import json

import capturing
import scripted_model as script
from openai import OpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor

OpenAIInstrumentor().instrument(tracer_provider=capturing.start())
client = OpenAI()
TOOLS = [{"type": "function", "name": script.TOOL, "parameters": script.PARAMETERS}]


def ask(question, stream, row):
    with capturing.app_span():
        turns = question
        while True:
            response = client.responses.create(
                model="gpt-4o-mini",
                instructions=script.SYSTEM,
                input=turns,
                tools=TOOLS,
                stream=stream,
            )
            if stream:
                response = list(response)[-1].response
            capturing.count(row, response.usage.input_tokens, response.usage.output_tokens)
            (item,) = response.output
            if item.type != "function_call":
                return response.output_text
            row["tools"].append(item.name)
            result = script.kitchen_temperature(**json.loads(item.arguments))
            turns = [
                {"role": "user", "content": question},
                item.model_dump(exclude_none=True),
                {"type": "function_call_output", "call_id": item.call_id, "output": result},
            ]


capturing.record(ask)
