"""Select traces, and turn each into a row."""

import lazy_loader

# The names in __init__.pyi load on first use, so that a command imports only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
