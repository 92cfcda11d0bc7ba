"""Leave out what users and models said, for `capture_content: false`.

The rule goes by the words of a key, so that it also covers libraries that no dialect knows.
"""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracegrade import jsontext
from tracegrade.collector import columns
from tracegrade.collector.columns import Mask

_CONTENT = re.compile(
    r"""
    input | output | prompt | completion | message | content | document | query | question | answer
    | text | argument | args | result | instruction | reference | choice | body | vector | history
    | (?: request | response | response\W(?:object|toolcalls|reasoning) | values? | data ) $
    """,
    re.VERBOSE,
)

# Facts about content, and what says who sent it and why it failed.
_ABOUT_CONTENT = re.compile(
    r"""
    (?: [\W_] (?: id | name | role | type | model | reasons? ) | sessionid | userid ) $
    | usage | token_?count | ^exception\. | ^error\.
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=8192)
def _names_content(key: str) -> bool:
    lowered = key.lower()
    return bool(_CONTENT.search(lowered)) and not _ABOUT_CONTENT.search(lowered)


def without_content(
    keys: pa.DictionaryArray, texts: pa.Array, types: pa.Array
) -> tuple[pa.Array, pa.Array, Mask]:
    """New texts and types, and the attributes to leave out. Numbers always stay."""
    is_content = np.array([*map(_names_content, keys.dictionary.to_pylist())])
    is_number = columns.mask(pc.is_in(types, pa.array(["i", "d", "b"])))
    left_out = is_content[keys.indices.to_numpy()] & ~is_number
    # Some libraries record a call's model and tokens only inside its request or response.
    has_facts = columns.mask(pc.match_substring_regex(texts, '"(model|usage)'))
    rows = np.flatnonzero(left_out & has_facts)
    found = map(_facts_in, texts.take(rows).to_pylist())
    kept = {row: facts for row, facts in zip(rows.tolist(), found, strict=True) if facts}
    left_out[list(kept)] = False
    return (
        columns.replaced(texts, kept),
        columns.replaced(types, dict.fromkeys(kept, "s")),
        left_out,
    )


def _facts_in(text: str) -> str | None:
    whole = jsontext.parse_or_text(text)
    if not isinstance(whole, dict):
        return None
    facts = {
        key: _numbers(value)
        for key, value in whole.items()
        if key.startswith("usage") and isinstance(value, dict)
    }
    is_call = facts or "messages" in whole  # An app's own `model` may be anything.
    model = {"model": whole["model"]} if is_call and isinstance(whole.get("model"), str) else {}
    return jsontext.dumps(model | facts) if model or facts else None


def _numbers(usage: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _numbers(value) if isinstance(value, dict) else value
        for key, value in usage.items()
        if isinstance(value, int | float | dict)
    }
