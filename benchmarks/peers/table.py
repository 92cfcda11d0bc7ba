"""Pairs of figures, and the table that shows them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.figures import Figure, rounded

#: Single runs on a shared machine differ by about this much.
_LEVEL = 1.05


@dataclass
class Comparison:
    peer: str
    ours: Figure
    theirs: Figure

    @property
    def advantage(self) -> float:
        """Above 1 where tracegrade is better. Only of a rate is more better."""
        ratio = self.ours.value / self.theirs.value
        return ratio if self.ours.unit.endswith("/s") else 1 / ratio

    @property
    def verdict(self) -> str:
        if self.advantage >= _LEVEL:
            return f"tracegrade, {rounded(self.advantage)} times"
        if self.advantage > 1 / _LEVEL:
            return "level"
        return f"**{self.peer}, {rounded(1 / self.advantage)} times**"


def paired(peer: str, ours: Sequence[Figure], theirs: Sequence[Figure]) -> Iterator[Comparison]:
    for our, their in zip(ours, theirs, strict=True):
        assert (our.name, our.unit) == (their.name, their.unit)
        yield Comparison(peer, our, their)


def as_markdown(comparisons: Sequence[Comparison]) -> str:
    works = [each.ours.name for each in comparisons]
    lines = ["| Work | tracegrade | Peer | Its figure | Better | Note |", "|---" * 6 + "|"]
    for each in sorted(comparisons, key=lambda each: works.index(each.ours.name)):
        ours, theirs = (f"{rounded(f.value)} {f.unit}" for f in (each.ours, each.theirs))
        notes = [each.theirs.note, each.ours.note and f"tracegrade: {each.ours.note}"]
        cells = [each.ours.name, ours, each.peer, theirs, each.verdict]
        lines.append(f"| {' | '.join(cells)} | {'. '.join(filter(None, notes))} |")
    behind = [
        f"- {each.peer}: {each.ours.name}" for each in comparisons if each.advantage <= 1 / _LEVEL
    ]
    summary = ["A peer is better at:", "", *behind] if behind else ["No peer is better at these."]
    return "\n".join([*lines, "", *summary])
