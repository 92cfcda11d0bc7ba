"""Of the nested spans that describe one model call, the one that counts.

SQL reduces a trace to its outline, such as `2g3 3g1 0.0`: for each span, its parent's position
(0 for none), a role, and how much it knows of the call. An app's traces have few distinct
outlines, so the tree is walked seldom.
"""

from functools import lru_cache

_MODEL_ROLES = "gGeE"  # generate and embed; a capital letter if the span failed
_SIDE_TRIP = "t"  # a tool or a retriever: a model call below it is not its caller's
_CACHED_OUTLINE_LENGTH = 4096


def repeats(outline: str) -> str:
    """One letter for each span: `r` if it repeats what another says of a call, else `-`."""
    return (_remembered if len(outline) < _CACHED_OUTLINE_LENGTH else _repeats)(outline)


def _repeats(outline: str) -> str:
    words = outline.split()
    parents = [int(word[:-2]) - 1 for word in words]
    roles = [word[-2] for word in words]
    # 0: no tokens; 1: tokens; 2: the model too; 3: cached tokens too.
    knowledge = [int(word[-1]) for word in words]
    verdicts = ["-"] * len(words)
    direct: list[list[int]] = [[] for _ in words]  # the calls found below each span
    aside: list[list[int]] = [[] for _ in words]  # and those that lie beyond a side trip

    for span in _children_first(parents):
        role = roles[span]
        if role in _MODEL_ROLES:
            below = [call for call in direct[span] if roles[call].lower() in (role.lower(), ".")]
        else:
            below = direct[span] + aside[span] if knowledge[span] else []
        if role in _MODEL_ROLES or knowledge[span]:
            # A failed attempt is a call of its own, beside the retry that the span reports.
            answered = [call for call in below if knowledge[call] or not roles[call].isupper()]
            most = max((knowledge[call] for call in answered), default=0)
            is_only_witness = knowledge[span] and not most
            knows_more = role in _MODEL_ROLES and len(answered) == 1 and knowledge[span] > most
            if not below or is_only_witness or knows_more:
                for call in answered:
                    verdicts[call] = "r"
                for calls in (direct[span], aside[span]):
                    calls[:] = [call for call in calls if verdicts[call] == "-"]
                direct[span].append(span)
            else:
                verdicts[span] = "r"
        if (parent := parents[span]) >= 0:
            _move(direct, span, aside if role == _SIDE_TRIP else direct, parent)
            _move(aside, span, aside, parent)
    return "".join(verdicts)


_remembered = lru_cache(maxsize=4096)(_repeats)


def _move(source: list[list[int]], span: int, target: list[list[int]], parent: int) -> None:
    shorter, longer = sorted((source[span], target[parent]), key=len)
    longer.extend(shorter)
    target[parent] = longer


def _children_first(parents: list[int]) -> list[int]:
    """Every span before its parent. A loop of parents is cut, in `parents`, where it closes."""
    order: list[int] = []
    seen = [False] * len(parents)
    for span in range(len(parents)):
        path = []
        while span >= 0 and not seen[span]:
            seen[span] = True
            path.append(span)
            span = parents[span]
        if span in path:
            parents[path[-1]] = -1
        order.extend(reversed(path))
    return order[::-1]
