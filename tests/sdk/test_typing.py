import subprocess
import sys
from pathlib import Path

import tracegrade as tg

# `warn_unused_ignores` fails each line that is marked as a mistake and is not found to be one.
USER_CODE = """
from collections.abc import Iterator
from typing import assert_type

import tracegrade as tg

class City: ...

@tg.retriever
def facts(query: str) -> list[tg.Document]: return []

@tg.flow(name="qa")
def qa(query: str) -> str: return query

@tg.flow
def words(text: str) -> Iterator[str]: yield text

async def double(number: int) -> int: return number

async def main() -> None:
    assert_type(qa("q"), str)
    assert_type(words("q"), Iterator[str])
    assert_type(tg.retrieve(facts, "q"), list[tg.Document])
    assert_type(await tg.run("double", double, 2), int)
    assert_type(await tg.run("double", double, input=2), int)
    assert_type(tg.run("bare", lambda: 1.5), float)
    assert_type(tg.generate(model="m", prompt="q", output=City).output, City)
    assert_type((await tg.agenerate("m", "q", docs=facts("q"))).text, str)
    async for text in tg.generate_stream("m", "q"):
        assert_type(text, str)
    with tg.label("a"), tg.step("b") as step:
        step.output = 1
    qa(1)  # type: ignore[arg-type]
    await tg.run("double", double, "2")  # type: ignore
    tg.generate("m", "q", doc=[])  # type: ignore[call-overload]
    tg.flwo  # type: ignore[attr-defined]
"""


def test_type_hints_reach_the_users_checker():
    Path("tracegrade").symlink_to(Path(tg.__file__).parent)
    Path("user.py").write_text(USER_CODE)
    # The heavy libraries have no part in these signatures.
    Path("mypy.ini").write_text(
        "[mypy]\nstrict = True\nfollow_imports = silent\nignore_missing_imports = True\n"
        "no_site_packages = True\n"
    )
    done = subprocess.run([sys.executable, "-m", "mypy", "user.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_every_public_name_loads():
    assert all(callable(getattr(tg, name)) for name in tg.__all__)
