"""The one rule for which keys and parameters name a secret."""

import re
from functools import lru_cache

REDACTED = "[REDACTED]"

#: Every secret key holds one of these in lower case, so a text without any needs no parsing.
SECRET_STEMS = (
    "auth",
    "bearer",
    "cookie",
    "credential",
    "jwt",
    "key",
    "pass",
    "pwd",
    "secret",
    "token",
)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

# The last word says what a value is: `api_key` is a secret, `api_key_name` and `max_tokens` not.
_SECRET = re.compile(
    r"""
    (?: (?:^|\ ) (?: auth | authorization | bearer | cookies? | credentials? | jwt | pwd )
      | passwords? | passwd | passphrase | secrets?
      | (?:^|\ ) (?: db | database | smtp | mail | redis | proxy | admin | user ) \ ?pass
      | (?: api | access | secret | private | signing | encryption | subscription | license
          | master | account | auth | client | app | admin | service | session | functions
          | openai | anthropic | gemini | google | azure | aws | stripe | groq | mistral | cohere
          | deepseek | openrouter | xai | fireworks | perplexity | pinecone | tavily ) \ ?keys?
      | (?: access | refresh | auth | bearer | api | oauth ) \ ?tokens
      | token
    )
    (?: \ (?: value | header | string | str | json | pem | hash | b | base | v ) )? $
    """,
    re.VERBOSE,
)

# Cookies flattened into one attribute each, such as `http.request.cookie.sid`.
_ONE_COOKIE = re.compile(r"\b(?:http|request|response|headers?)\.cookies?\.[\w-]+$", re.IGNORECASE)

# In a language model's vocabulary a token is a piece of text, and in paging it is a position.
_HARMLESS_TOKEN = re.compile(
    r"""
    (?:^|\ )
    (?: first | last | next | per | max | min | num | total | count | input | output | prompt
      | completion | new | stop | start | end | eos | bos | pad | unk | sep | cls | mask | special
      | top | logprobs? | page | continuation | cancellation )
    \ ?token$
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=8192)
def is_secret_key(key: str) -> bool:
    """Whether a key, header or parameter names a credential, in any case and spelling."""
    if _ONE_COOKIE.search(key[-200:]):
        return True
    words = " ".join(_WORD.findall(key[-200:])).lower()
    return bool(_SECRET.search(words)) and not _HARMLESS_TOKEN.search(words)
