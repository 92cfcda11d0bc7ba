"""Take a field of a row from the place that the user named."""

from collections.abc import Callable
from typing import Any

from tracegrade import jsontext
from tracegrade.apps import load_object
from tracegrade.dialects import Span
from tracegrade.dialects.messages import first_value
from tracegrade.errors import UsageError
from tracegrade.extractors import calls
from tracegrade.extractors.config import Source
from tracegrade.extractors.trace import Trace

_QUESTION_FIELDS = ("question", "query", "input", "message", "prompt", "text")


class NotFoundError(Exception):
    """This trace lacks what an extractor reads."""


class FunctionError(Exception):
    """The user's function failed on this trace."""


def function_of(source: Source) -> Callable[[Trace], Any] | None:
    function = load_object(source.python) if isinstance(source.python, str) else source.python
    if function is not None and not callable(function):
        raise UsageError(f"The extractor {source.python} is not a function.")
    return function


def extract(source: Source, field: str, trace: Trace, question: Any, read: list[Span]) -> Any:
    """The field's value; for context, a list. The spans that it came from are added to `read`."""
    if callable(source.python):
        value = _call(source.python, field, trace)
        return _as_list(value) if field == "context" and value is not None else value
    if source.prompt_of:
        shown = _shown(trace, source.step, None if field == "input" else question, read)
        return shown if field == "context" else "\n\n".join(shown)
    spans = _found(trace, source.step or "")
    # A failed attempt has no output, and must not turn its retry's into a list.
    if source.output_of and not (spans := [span for span in spans if span.status != "error"]):
        raise NotFoundError(f"the step {source.step!r} failed")
    read += spans
    found = [span.input if source.input_of else _output(span, field) for span in spans]
    if all(value is None for value in found):
        side = "input" if source.input_of else "output"
        if field == "context" or not spans[0].dialect.records_all_values:
            raise NotFoundError(f"the step {source.step!r} recorded no {side}")
    if field == "context":
        return [entry for value in found if value is not None for entry in _as_list(value)]
    return found[0] if len(found) == 1 else found


def _found(trace: Trace, step: str) -> list[Span]:
    if spans := trace.find(step):
        return spans
    raise NotFoundError(f"this trace has no step {step!r}")


def _output(span: Span, field: str) -> Any:
    """As context, a retriever's output is its documents, not the envelope around them."""
    return span.documents if field == "context" and span.step == "retrieve" else span.output


def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


def _call(function: Callable[[Trace], Any], field: str, trace: Trace) -> Any:
    try:
        value = function(trace)
        # A row holds plain JSON values, whatever objects the function built.
        return value if type(value) is str else jsontext.loads(jsontext.dumps(value))
    except UsageError:
        raise
    except Exception as error:
        name = getattr(function, "__name__", "function")
        cause = f"{type(error).__name__}: {error}"
        raise FunctionError(f"The {field} extractor {name} raised {cause}") from error


def _shown(trace: Trace, step: str | None, question: Any, read: list[Span]) -> list[str]:
    """The text of each message that the last model call was sent, less the user's question."""
    call = calls.last(trace.below(_found(trace, step)[-1]) if step else trace)
    if call is None or not call.prompt:
        raise NotFoundError("this trace has no model call with a recorded prompt")
    read.append(call)
    # Gemini's client runs tools inside one call, so their results are in the reply.
    shown = call.prompt + [message for message in call.reply if message["role"] == "tool"]
    texts = [jsontext.as_text(m["content"]) if m["content"] is not None else "" for m in shown]
    if asked := _question_text(question):
        for at in reversed(range(len(shown))):
            if shown[at]["role"] == "user" and asked in texts[at]:
                before, _, after = texts[at].rpartition(asked)
                texts[at] = (before + after).strip()
                break
    return [text for text in texts if text]


def _question_text(question: Any) -> str | None:
    if type(question) is dict:
        texts = [value for value in question.values() if type(value) is str]
        question = texts[0] if len(texts) == 1 else first_value(question, _QUESTION_FIELDS)
    return question.strip() if type(question) is str else None
