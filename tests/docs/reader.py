"""Follow one page from top to bottom in the working folder, as its reader would.

    python -m tests.docs.reader PAGE

A block that begins with `# NAME.py` or `# NAME.yaml` is saved under that name, and a CSV block
under the last name that the text gave. Shell, Python and SQL blocks are run, and settings are
loaded. A command must succeed, unless its comment says `exits with N`.
"""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from click.testing import CliRunner

from tests.support.collector import serving
from tests.support.docs import FENCED, shell_lines, text_of, words_of
from tracegrade import collector, evaluation
from tracegrade.cli.main import main
from tracegrade.metrics import resolve_metrics

#: What stands for a reader's own choice, or would wait for ever or download a model.
STAND_INS = {
    "gemini/MODEL": "gemini/gemini-2.5-flash",
    "openai/MODEL": "openai/gpt-4o-mini",
    "--judge local": "--judge openai/gpt-4o-mini",
    "eval:watch": "eval:watch --once",
    " | jq .": "",
}
#: Lines and blocks that need what a test does not have. test_names.py still parses the commands.
NOT_RUN = re.compile(r"^pip |^spark\.|^-- Trino|^tracegrade demo| --url |^tracegrade start .*-- ")


class Reader:
    def __init__(self, page, running):
        self._page, self._running = page, running
        self._names = {"__name__": "example"}

    def read(self):
        text = text_of(self._page)
        for placeholder, value in STAND_INS.items():
            text = text.replace(placeholder, value)
        for block in FENCED.finditer(text):
            language, body = block.groups()
            if named := re.match(r"# (\w+\.(?:py|yaml))\n", body):
                Path(named[1]).write_text(body, encoding="utf-8")
            if language == "csv":
                name = re.findall(r"`(\w+\.csv)`", text[: block.start()])[-1]
                Path(name).write_text(body, encoding="utf-8")
            elif language == "yaml":
                self._settings(body)
            elif language in ("python", "sql") and not named and not NOT_RUN.search(body):
                self._python(body) if language == "python" else evaluation.connect().execute(body)
            elif language == "console":
                command, _, shown = body.removeprefix("$ ").partition("\n")
                printed = subprocess.getoutput(command) + "\n"
                assert printed == shown, printed
            elif language == "sh":
                for line in shell_lines(body):
                    if not NOT_RUN.search(line):
                        self._shell(line)

    def _settings(self, body):
        with tempfile.NamedTemporaryFile("w", dir=".", suffix=".yaml") as file:
            Path(file.name).write_text(body, encoding="utf-8")
            if self._page == "collector.md":
                collector.load_config(file.name)
            else:
                metrics = evaluation.load_config(file.name).metrics or []
                assert len(resolve_metrics(None, metrics, "gemini/MODEL")) >= len(metrics)

    def _python(self, body):
        exec(compile(body, self._page, "exec"), self._names)
        for name in re.findall(r"^def (test_\w+)", body, re.MULTILINE):
            self._names[name]()

    def _shell(self, line):
        print(f"$ {line}", flush=True)
        expected = int(said[1]) if (said := re.search(r"# exits with (\d)", line)) else 0
        program, *arguments = words_of(line)
        if program == "export":
            os.environ.update(os.path.expandvars(word).split("=", 1) for word in arguments)
        elif program == "tracegrade" and arguments[0] in ("serve", "start"):
            served = self._running.enter_context(serving(".tracegrade"))
            os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = served.url
        elif program == "tracegrade":
            # In this process, since starting one for each command would take minutes.
            done = CliRunner().invoke(main, arguments, catch_exceptions=False)
            print(done.output, flush=True)
            assert done.exit_code == expected, line
        else:
            line = line.replace("http://localhost:4318", "$OTEL_EXPORTER_OTLP_ENDPOINT")
            assert subprocess.run(line, shell=True).returncode == expected, line


if __name__ == "__main__":
    with ExitStack() as running:
        Reader(sys.argv[1], running).read()
