"""Ready-made queries, which the `sql` command, the web console and the docs share."""

import re
from dataclasses import dataclass
from importlib import resources

from tracegrade.errors import UnknownNameError


@dataclass(frozen=True)
class Recipe:
    name: str
    title: str
    sql: str


def recipes() -> list[Recipe]:
    text = (resources.files(__package__) / "cookbook.sql").read_text("utf-8")
    found = re.findall(r"^-- ([a-z0-9-]+): ([^\n]+)\n(.+?);$", text, re.MULTILINE | re.DOTALL)
    return [Recipe(*parts) for parts in found]


def find_recipe(name: str) -> Recipe:
    known = {one.name: one for one in recipes()}
    if name not in known:
        raise UnknownNameError("recipe", name, known)
    return known[name]
