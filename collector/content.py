"""Which attributes hold what users and models said, for `capture_content: false`.

The rule goes by the words of a key, so that it also covers libraries that no dialect knows.
"""

import re
from functools import lru_cache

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
def names_content(key: str) -> bool:
    lowered = key.lower()
    return bool(_CONTENT.search(lowered)) and not _ABOUT_CONTENT.search(lowered)
