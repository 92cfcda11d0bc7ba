"""Install the last commit as users do, outside the checkout, and try each install.

    python -m tests.install.check [wheel] [git] [sdk] [--python PATH] [--pinned]

It downloads every dependency, so it is not part of `make test`. It uses uv if that is on the PATH.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.commands import REPOSITORY

WAYS = ("wheel", "git", "sdk")


def run(*command, cwd=REPOSITORY):
    subprocess.run([*map(str, command)], cwd=cwd, check=True)


class Environment:
    def __init__(self, folder, python, constraints):
        self.folder, self.python = folder, folder / "bin" / "python"
        self._constraints = ["--constraint", constraints] if constraints else []
        if shutil.which("uv"):
            run("uv", "venv", "--quiet", "--python", python, folder)
            self._install = ["uv", "pip", "install", "--python", self.python]
        else:
            run(python, "-m", "venv", folder)
            self._install = [self.python, "-m", "pip", "install"]

    def install(self, *arguments):
        run(*self._install, "--quiet", *self._constraints, *arguments, cwd=self.folder)

    def megabytes(self):
        files = (path for path in self.folder.glob("lib/**/*") if path.is_file())
        return round(sum(path.stat().st_size for path in files) / 1e6)


def sdk_needs(clone):
    """The packages that the docs tell a production app to install."""
    page = (clone / "docs" / "instrumenting.md").read_text(encoding="utf-8")
    return re.search(r"pip install (.*)\npip install --no-deps", page)[1].split()


def build_wheel(clone, builder):
    builder.install("build")
    run(builder.python, "-m", "build", "--quiet", "--outdir", clone.parent, clone, cwd=clone.parent)
    (wheel,) = clone.parent.glob("*.whl")
    return wheel


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ways", nargs="*", metavar="|".join(WAYS), help="default: all")
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    parser.add_argument("--pinned", action="store_true", help="use constraints.txt")
    options = parser.parse_args()
    if unknown := set(options.ways) - set(WAYS):
        parser.error(f"no such way: {', '.join(unknown)}")

    with tempfile.TemporaryDirectory(prefix="tracegrade-install-") as scratch:
        clone = Path(scratch, "clone")
        run("git", "clone", "--quiet", REPOSITORY, clone)
        constraints = clone / "constraints.txt" if options.pinned else None

        def environment(name):
            return Environment(Path(scratch, name), options.python, constraints)

        wheel = None
        for way in options.ways or WAYS:
            user = environment(way)
            if way == "sdk":
                user.install(*sdk_needs(clone))
            if way == "git":
                user.install(f"git+{clone.as_uri()}")
            else:
                wheel = wheel or build_wheel(clone, environment("builder"))
                user.install(*(["--no-deps"] if way == "sdk" else []), wheel)
            megabytes = user.megabytes()
            if way != "sdk":
                user.install("mypy")
            trial = "sdk_alone" if way == "sdk" else "whole"
            run(user.python, "-m", f"tests.install.{trial}", tempfile.mkdtemp(dir=scratch))
            print(f"{way}: works, in {megabytes} MB", flush=True)
            shutil.rmtree(user.folder)


if __name__ == "__main__":
    main()
