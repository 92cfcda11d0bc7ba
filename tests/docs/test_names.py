"""Whatever the docs and the `--help` pages name exists."""

import re

import click
import pytest

from tests.support.commands import REPOSITORY
from tests.support.docs import FENCED, PAGES, blocks, shell_lines, text_of, words_of
from tracegrade.cli.main import main
from tracegrade.metrics import available_metrics

each_page = pytest.mark.parametrize("page", sorted(PAGES))

#: Those of pip, Docker and the project's own scripts.
OTHER_PROGRAMS_FLAGS = {"--api-key", "--no-deps", "--help"}


def flags_of(command):
    return {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}


def prose(page):
    return FENCED.sub("", text_of(page))


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def anchors(path):
    titles = re.findall(r"^#+ (.+)", FENCED.sub("", path.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def check_use(line):
    """A line that runs tracegrade parses, as far as that shows without its files."""
    words = words_of(line)
    starts = [at for at, word in enumerate(words[:-1]) if word == "tracegrade"]
    if starts:
        name, *arguments = words[starts[-1] + 1 :]
        arguments = arguments[: arguments.index("|")] if "|" in arguments else arguments
        assert name in main.commands, line
        command = main.commands[name]
        command.make_parser(click.Context(command)).parse_args(arguments)


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = PAGES[page].parent / file if file else PAGES[page]
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = text_of("README.md")
    assert [page for page in PAGES if page != "README.md" and f"docs/{page}" not in readme] == []


@each_page
def test_commands_in_examples_parse(page):
    for language, text in blocks(page):
        for line in shell_lines(text):
            if language == "sh" or line.startswith("$ "):
                check_use(line)


@each_page
def test_commands_and_flags_in_the_text_exist(page):
    all_flags = OTHER_PROGRAMS_FLAGS.union(*map(flags_of, main.commands.values()))
    groups = "|".join({name.partition(":")[0] for name in main.commands if ":" in name})
    unknown = []
    for span in code_spans(page):
        first, *rest = span.removeprefix("tracegrade ").split()
        if first in main.commands:
            known = flags_of(main.commands[first]) | {"--help"}
        elif first.startswith("--"):
            known, rest = all_flags, [first, *rest]
        else:
            if span.startswith("tracegrade ") or re.match(rf"({groups}):\w", span):
                unknown.append(span)
            continue
        unknown += [span for flag in re.findall(r"--\w[\w-]*", " ".join(rest)) if flag not in known]
    assert unknown == []


@each_page
def test_make_targets_and_source_files_exist(page):
    makefile = (REPOSITORY / "Makefile").read_text(encoding="utf-8")
    targets = " ".join(re.findall(r"^([\w -]+):(?!=)", makefile, re.MULTILINE)).split()
    folders = "|".join(path.parent.name for path in REPOSITORY.glob("*/__init__.py"))
    for span in code_spans(page):
        if span.startswith("make "):
            assert span.split()[1] in targets
        if re.fullmatch(rf"({folders})/[a-z_/]+\.(py|sql)", span):
            assert (REPOSITORY / span).is_file()


@pytest.mark.parametrize("name", sorted(main.commands))
def test_every_command_is_documented_and_its_help_has_an_example(name):
    assert any(re.search(rf"(`|tracegrade ){name}\b", text_of(page)) for page in PAGES)
    shown = re.split(r"Examples?:", main.commands[name].help)[1]
    assert f"tracegrade {name}" in shown
    for line in shell_lines(shown):
        check_use(line)


def test_every_built_in_metric_is_described():
    built_in = [name for name, each in available_metrics().items() if each.origin == "built-in"]
    assert [name for name in built_in if f"`{name}`" not in text_of("metrics.md")] == []
