import capturing
import scripted_model as script
from langchain_anthropic import ChatAnthropic
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

provider = capturing.start()
LangChainInstrumentor().instrument(tracer_provider=provider)
AnthropicInstrumentor().instrument(tracer_provider=provider)
model = ChatAnthropic(model="claude-sonnet-4-5").bind_tools([script.kitchen_temperature])


def think(state):
    return {"messages": [model.invoke([("system", script.SYSTEM), *state["messages"]])]}


builder = StateGraph(MessagesState).add_node(think)
builder.add_node("tools", ToolNode([script.kitchen_temperature]))
builder.add_edge(START, "think").add_conditional_edges("think", tools_condition)
graph = builder.add_edge("tools", "think").compile(name="baker")


def ask(question, stream, row):
    state = {"messages": [("user", question)]}
    with capturing.app_span():
        if stream:
            state = list(graph.stream(state, stream_mode=["messages", "values"]))[-1][1]
        else:
            state = graph.invoke(state)
    for message in state["messages"]:
        if message.type == "ai":
            usage = message.usage_metadata
            capturing.count(row, usage["input_tokens"], usage["output_tokens"])
            row["tools"] += [call["name"] for call in message.tool_calls]
    return state["messages"][-1].text


capturing.record(ask)
