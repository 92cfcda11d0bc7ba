"""Where good replies are kept, so that no question is paid for twice."""

from collections.abc import Sequence
from typing import Protocol


class ReplyCache(Protocol):
    """Keys are SHA-256 digests, in hex, of the judge and the whole request.

    `trace_ids` are the traces that the request quotes: erasing one must erase the reply too.
    """

    async def get(self, key: str, trace_ids: Sequence[str]) -> str | None: ...

    def put(self, key: str, reply: str, trace_ids: Sequence[str]) -> None: ...
