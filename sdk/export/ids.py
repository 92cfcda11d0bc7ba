"""Trace and span ids that owe nothing to the app's random numbers."""

import os
import random

from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

_private = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_private.seed)


class PrivateIdGenerator(RandomIdGenerator):
    """The stock generator draws on the shared one. After `random.seed(0)` its ids repeat, so that
    new spans are taken for resent ones, and each span shifts the app's own sequence."""

    def generate_span_id(self) -> int:
        return _private.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return _private.getrandbits(128) or 1
