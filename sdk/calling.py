"""Call the app's functions, whichever kind they are."""

import contextvars
import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def body_of(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function whose kind decides what a call gives: for a callable object, its method."""
    if inspect.isroutine(function) or isinstance(function, type | functools.partial):
        return function
    return function if hasattr(function, "__code__") else type(function).__call__


def name_of(function: Callable[..., Any]) -> str:
    named = function.func if isinstance(function, functools.partial) else function
    return getattr(named, "__name__", type(named).__name__)


def is_async(function: Callable[..., Any]) -> bool:
    body = body_of(function)
    return inspect.iscoroutinefunction(body) or inspect.isasyncgenfunction(body)


def run_to_completion(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from sync code, also where a loop is running already, as in a notebook."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    if asyncio._get_running_loop() is None:
        return asyncio.run(coroutine)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, asyncio.run, coroutine).result()
