"""The README and the pages under docs/, and the examples in them."""

import re
import shlex

from tests.support.commands import REPOSITORY

PAGES = {path.name: path for path in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page):
    """The language and text of each fenced block."""
    return FENCED.findall(text_of(page))


def examples(page, language):
    return [text for written_in, text in blocks(page) if written_in == language]


def shell_lines(text):
    return [line.strip() for line in text.replace("\\\n", " ").splitlines() if line.strip()]


def words_of(line):
    return shlex.split(line, comments=True)
