"""Read otel-config.yaml, which may be a whole OpenTelemetry Collector file."""

import os
import re
from pathlib import Path
from typing import Any

from tracegrade import configfile
from tracegrade.collector.config import Config, Grpc, Http, parse_address
from tracegrade.errors import UsageError
from tracegrade.store.location import DEFAULT_LOCATION

DEFAULT_PATH = Path("otel-config.yaml")
#: In place of an address, switches a protocol off.
OFF = "off"

_SECTIONS_WITHOUT_EFFECT = [
    name for name, field in Config.model_fields.items() if field.annotation is type(None)
]
_KEYS_WITHOUT_EFFECT = {
    "http": (
        *("include_metadata", "compression_algorithms", "keep_alives_enabled", "transport"),
        *("read_timeout", "read_header_timeout", "write_timeout", "idle_timeout"),
    ),
    "grpc": ("include_metadata", "read_buffer_size", "write_buffer_size", "dialer"),
    "tls": (
        *("ca_file", "min_version", "max_version", "cipher_suites", "curve_preferences"),
        *("reload_interval", "client_ca_file_reload", "include_system_ca_certs_pool"),
    ),
}
_REFERENCE = re.compile(r"\$\$|\$\{([^{}]*)\}")
_VARIABLE = re.compile(r"(?:env:)?([A-Za-z_]\w*)(?::-(.*))?", re.ASCII | re.DOTALL)


def load_config(
    path: str | os.PathLike[str] | None = None,
    *,
    store: str | os.PathLike[str] | None = None,
    http: str | None = None,
    grpc: str | None = None,
) -> Config:
    """Read a file, by default otel-config.yaml if there is one. The keywords override it.

    `http` and `grpc` are HOST:PORT, where port 0 takes any free one, or "off".
    """
    file = Path(path) if path else DEFAULT_PATH
    config = _read(file) if path or file.exists() else Config()
    if store or os.environ.get("TRACEGRADE_STORE"):
        config.store = os.fspath(store or os.environ["TRACEGRADE_STORE"])
    elif config.store and Path(config.store) != Path(DEFAULT_LOCATION):
        config.notes.append(
            f"Commands that read the store, such as `sql`, do not look at {file}: "
            f"give them --store {config.store}, or set TRACEGRADE_STORE."
        )
    protocols = config.protocols
    for name, kind, address in (("http", Http, http), ("grpc", Grpc, grpc)):
        if address == OFF:
            setattr(protocols, name, None)
        elif address is not None:
            setattr(protocols, name, getattr(protocols, name) or kind())
            try:
                getattr(protocols, name).endpoint = parse_address(address)
            except ValueError as error:
                raise UsageError(f"--{name}: {error}.") from None
    if not (protocols.http or protocols.grpc):
        raise UsageError("Both HTTP and gRPC are off, so there is nothing to listen on.")
    return config


def _read(file: Path) -> Config:
    settings = configfile.read_yaml(file)
    ignored = _remove_what_has_no_effect(settings)
    unset: list[str] = []
    try:
        settings = _expanded(settings, unset, file)
    except RecursionError:
        raise UsageError(f"{file}: a YAML alias refers to itself.") from None
    except OSError as error:
        raise UsageError(f"{file}: Cannot read {error.filename}: {error.strerror}.") from None
    config = configfile.validate(Config, settings, str(file))
    config.notes.extend(f"{file}: the variable {name} is not set." for name in dict.fromkeys(unset))
    if ignored:
        config.notes.append(f"{file}: these have no effect here: {', '.join(ignored)}.")
    _anchor_paths(config, file.parent)
    return config


def _mapping(settings: Any, *keys: str) -> dict[Any, Any]:
    """The mapping at a place; an empty one if there is none, which validation then reports."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings if isinstance(settings, dict) else {}


def _remove_what_has_no_effect(settings: dict[str, Any]) -> list[str]:
    ignored: list[str] = []

    def remove(keys: Any, *place: str) -> None:
        mapping = _mapping(settings, *place)
        for key in [key for key in mapping if key in keys]:
            del mapping[key]
            ignored.append(".".join([*place, str(key)]))

    receivers = _mapping(settings, "receivers")
    # The Collector lets a receiver be called `otlp/anything`.
    if names := sorted(str(name) for name in receivers if str(name).partition("/")[0] == "otlp"):
        remove(set(receivers) - {names[0]}, "receivers")
        receivers["otlp"] = receivers.pop(names[0])
    authenticators = []
    for protocol in ("http", "grpc"):
        place = ("receivers", "otlp", "protocols", protocol)
        remove(_KEYS_WITHOUT_EFFECT[protocol], *place)
        remove(_KEYS_WITHOUT_EFFECT["tls"], *place, "tls")
        authenticators.append(_mapping(settings, *place, "auth").get("authenticator"))
    used = [name for name in authenticators if str(name).startswith("bearertokenauth")]
    remove([name for name in _mapping(settings, "extensions") if name not in used], "extensions")
    remove(_SECTIONS_WITHOUT_EFFECT)
    return ignored


def _expanded(value: Any, unset: list[str], file: Path) -> Any:
    """With `${env:NAME}`, `${NAME}`, `${env:NAME:-default}`, `${file:PATH}` and `$$` resolved."""
    if isinstance(value, dict):
        return {key: _expanded(item, unset, file) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, unset, file) for item in value]
    if not isinstance(value, str):
        return value

    def resolve(reference: re.Match[str]) -> str:
        if reference[1] is None:
            return "$"
        if reference[1].startswith("file:"):
            return (file.parent / reference[1].removeprefix("file:")).read_text().strip()
        if not (variable := _VARIABLE.fullmatch(reference[1])):
            raise UsageError(f"{file}: {reference[0]} is neither ${{env:NAME}} nor ${{file:PATH}}.")
        name, default = variable.groups()
        if name not in os.environ and default is None:
            unset.append(name)
        return os.environ.get(name) or default or ""

    text = _REFERENCE.sub(resolve, value)
    # Numbers and booleans are read from text by validation, which leaves a token like 007 whole.
    if _REFERENCE.fullmatch(value) and (listed := re.fullmatch(r"\[([^\[\]]*)\]", text.strip())):
        return [item.strip().strip("\"'") for item in listed[1].split(",") if item.strip()]
    return text


def _anchor_paths(config: Config, folder: Path) -> None:
    """A relative path in the file is relative to the file."""
    if config.store and "://" not in config.store:
        config.store = str(folder / Path(config.store).expanduser())
    protocols = filter(None, (config.protocols.http, config.protocols.grpc))
    for section in (*(protocol.tls for protocol in protocols), *config.extensions.values()):
        for name, value in section or ():
            if isinstance(value, Path):
                setattr(section, name, folder / value.expanduser())
