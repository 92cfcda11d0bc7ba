import asyncio

import capturing
import scripted_model as script
from agents import Agent, Runner, function_tool
from openinference.instrumentation.openai import OpenAIInstrumentor
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

provider = capturing.start()
# Being the only processor, it also stops the SDK's own trace uploads.
OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=True)
OpenAIInstrumentor().instrument(tracer_provider=provider)
tools = [function_tool(script.kitchen_temperature)]
agent = Agent(name="baker", instructions=script.SYSTEM, model="gpt-4o-mini", tools=tools)


async def ask(question, stream, row):
    if stream:
        result = Runner.run_streamed(agent, question)
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, question)
    usage = result.context_wrapper.usage
    capturing.count(row, usage.input_tokens, usage.output_tokens)
    row["tools"] = [
        item.raw_item.name for item in result.new_items if item.type == "tool_call_item"
    ]
    return result.final_output


with asyncio.Runner() as loop:
    capturing.record(lambda *arguments: loop.run(ask(*arguments)))
