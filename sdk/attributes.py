"""The span attributes that are tracegrade's own. OTel GenAI keys are used wherever one exists."""

SCOPE = "tracegrade"

#: flow, run, retrieve, generate or tool. The span's name is the step's name.
STEP = "tracegrade.step"

#: JSON text, absent when there is none. Retrievals and model calls use GenAI keys instead.
INPUT = "tracegrade.input"
OUTPUT = "tracegrade.output"

LABEL = "tracegrade.label"
SESSION = "session.id"

#: On the outermost flow span of a row that a command ran. Reference and context are JSON text.
TEST_CASE_ID = "tracegrade.test_case_id"
REFERENCE = "tracegrade.reference"
FLOW_CONTEXT = "tracegrade.context"

#: Marks a trace that is not production traffic.
ORIGIN = "tracegrade.origin"
ORIGIN_EVALUATOR = "evaluator"
ORIGIN_EVAL_FLOW = "eval_flow"

#: Why a span's input or output is not the whole truth: cut, abandoned or not captured.
WARNING = "tracegrade.warning"

#: On the span of a row whose example was made from traces: their ids, so that erasing them
#: erases this copy of their input too.
SOURCE_TRACES = "tracegrade.source_traces"
