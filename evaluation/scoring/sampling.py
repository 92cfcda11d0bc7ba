"""Seeded samples. A case's luck depends only on its id, so two runs sample the same cases."""

import heapq
from collections.abc import Callable, Iterable
from hashlib import blake2b
from typing import TypeVar

Item = TypeVar("Item")


def draw(identity: str, seed: int) -> float:
    """A number from 0 up to 1 that looks random."""
    digest = blake2b(f"{seed}/{identity}".encode(errors="replace"), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def sample_cases(
    items: Iterable[Item], size: int, seed: int, case_of: Callable[[Item], str]
) -> list[Item]:
    """All the items of `size` cases, in their order. No more are held in memory."""
    kept: dict[str, list[tuple[int, Item]]] = {}
    unluckiest_first: list[tuple[float, str]] = []
    for place, item in enumerate(items):
        case = case_of(item)
        if case not in kept:
            heapq.heappush(unluckiest_first, (-draw(case, seed), case))
        kept.setdefault(case, []).append((place, item))
        if len(kept) > size:
            del kept[heapq.heappop(unluckiest_first)[1]]
    return [item for _, item in sorted(pair for pairs in kept.values() for pair in pairs)]
