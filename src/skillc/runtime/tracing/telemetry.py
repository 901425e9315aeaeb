"""Turns the export of spans on where the standard OTEL_* variables ask for it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from skillc.core.errors import SkillcError, require_extra
from skillc.runtime.tracing.context import CallTrace

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")

_console = logging.getLogger("skillc")


@contextmanager
def exporting_spans(environ: Mapping[str, str]) -> Iterator[None]:
    if not (names := _exporter_names(environ)):
        yield
        return
    # Platforms set these variables for every process, so they must not keep a server from starting.
    try:
        require_extra("otel", "opentelemetry", "opentelemetry.sdk")
        from skillc.runtime.tracing.spans import SpanSource

        source = SpanSource(names, environ)
    except (SkillcError, ValueError) as error:
        _console.warning("no spans are exported: %s", error)
        yield
        return
    CallTrace.with_spans = source.trace
    try:
        yield
    finally:
        CallTrace.with_spans = None
        source.close()


def _exporter_names(environ: Mapping[str, str]) -> list[str]:
    if environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    default = "otlp" if any(map(environ.get, _ENDPOINTS)) else ""
    listed = (environ.get("OTEL_TRACES_EXPORTER") or default).replace(",", " ").split()
    return [name for name in listed if name != "none"]
