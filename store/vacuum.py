"""Remove the files that no commit names: those replaced, and those left by a writer that died.

Such a file is first noted as unused, and removed once it has stayed so for the grace period, which
lets running queries finish. Before any goes, a commit bars them all from ever being added.
"""

from collections.abc import Collection

from tracegrade import jsontext
from tracegrade.store.delta_log import Change
from tracegrade.store.snapshot import SWEPT, now_us, stamp_of
from tracegrade.store.table import Table

GRACE_SECONDS = 10 * 60.0
#: When each unused file was first seen to be so.
_NOTES = "_unused.json"


def unused_files(table: Table) -> list[str]:
    names = table.folder.names()
    # Listed first: a file committed in between is then seen to be live.
    live = table.snapshot().by_name
    return [name for name in names if stamp_of(name) is not None and name not in live]


def vacuum(table: Table, grace: float = GRACE_SECONDS) -> int:
    """Remove what has been unused for `grace` seconds, and say how many files."""
    names = unused_files(table)
    noted = jsontext.parse_or_text((table.folder.read(_NOTES) or b"{}").decode(errors="replace"))
    noted = noted if isinstance(noted, dict) else {}
    now, grace_us = now_us(), int(grace * 1e6)
    if grace:
        # A young file may be about to be committed, and so become unused only later.
        names = [name for name in names if (stamp_of(name) or 0) <= now - grace_us // 10]
    since = {name: noted.get(name, now) for name in names}
    removed = sweep(table, [name for name in names if not grace or since[name] <= now - grace_us])
    for name in removed:
        del since[name]
    if since != noted:
        table.folder.replace(_NOTES, jsontext.dumps(since).encode())
    return len(removed)


def sweep(table: Table, names: Collection[str]) -> list[str]:
    """Remove these files now, unless they are live. A writer about to add one writes it again."""
    if not names:
        return []
    table.commit(Change(marks={SWEPT: max(stamp_of(name) or 0 for name in names)}))
    live = table.snapshot().by_name
    removed = [name for name in names if name not in live]
    table.folder.each(table.folder.remove, removed)
    return removed
