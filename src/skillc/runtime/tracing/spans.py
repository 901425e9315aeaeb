"""OpenTelemetry spans for calls and effects. Every attribute is a field of the log's record.

The tracer provider is not the global one. FastAPI and the MCP SDK would add their own spans to
that, with URLs and exceptions that are not masked.
"""

import sys
import time
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points

from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from skillc import __version__
from skillc.core.errors import SkillcError
from skillc.runtime.audit.records import Action, CallRecord
from skillc.runtime.tracing.context import CallTrace

_CALL_FIELDS = (
    *("call_id", "skill_id", "version", "operation", "status", "read_only"),
    *("key_id", "client_id", "replay_of"),
)
_ACTION_FIELDS = ("kind", "name", "writes", "outcome", "simulated")
_PROTOCOLS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_PROPAGATOR = TraceContextTextMapPropagator()


class SpanSource:
    def __init__(self, exporter_names: Iterable[str], environ: Mapping[str, str]) -> None:
        exporters = [_exporter(name, environ) for name in exporter_names]
        resource = Resource.create({SERVICE_NAME: "skillc"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        for exporter in exporters:
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("skillc", __version__)

    def trace(self, record: CallRecord, traceparent: str | None) -> CallTrace:
        return _SpanTrace(self._tracer, record, traceparent)

    def close(self) -> None:
        """Sends the spans that are still waiting."""
        self._provider.shutdown()


def _exporter(name: str, environ: Mapping[str, str]) -> SpanExporter:
    if name == "console":  # Standard output belongs to MCP.
        return ConsoleSpanExporter(out=sys.stderr)
    if name == "otlp":
        protocol = environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or environ.get(
            "OTEL_EXPORTER_OTLP_PROTOCOL"
        )
        name = _PROTOCOLS.get(protocol or "http/protobuf", f"otlp over {protocol}")
    for found in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = found.load()()
        return exporter
    raise SkillcError(f"the exporter {name!r} is not installed; the otel extra has http/protobuf")


class _SpanTrace(CallTrace):
    def __init__(self, tracer: Tracer, record: CallRecord, traceparent: str | None) -> None:
        super().__init__(record, traceparent)
        parent = _PROPAGATOR.extract({"traceparent": traceparent} if traceparent else {}, Context())
        self._tracer = tracer
        self._span = tracer.start_span("call", parent, SpanKind.SERVER)
        self._effects: list[tuple[Action, Span, int]] = []
        if (context := self._span.get_span_context()).is_valid:
            record.trace_id = f"{context.trace_id:032x}"

    def starting(self, action: Action) -> str | None:
        name, now = f"{action.kind} {action.name}", time.time_ns()
        parent = set_span_in_context(self._span, Context())
        span = self._tracer.start_span(name, parent, SpanKind.CLIENT, start_time=now)
        self._effects.append((action, span, now))
        headers: dict[str, str] = {}
        _PROPAGATOR.inject(headers, set_span_in_context(span, Context()))
        return headers.get("traceparent")

    def finish(self) -> None:
        record = self.record
        for action, span, started in self._effects:
            _describe(
                span, action, _ACTION_FIELDS, None if action.outcome == "ok" else action.outcome
            )
            span.end(
                None if action.duration_ms is None else started + int(action.duration_ms * 1e6)
            )
        self._span.update_name(
            ".".join(filter(None, (record.skill_id, record.operation))) or "call"
        )
        code = (record.error or {}).get("code")
        if code:
            self._span.set_attribute("skillc.error", code)
        is_failure = (record.status or 0) >= 500
        _describe(
            self._span, record, _CALL_FIELDS, (code or str(record.status)) if is_failure else None
        )
        self._span.end()


def _describe(span: Span, source: object, names: Iterable[str], error: str | None) -> None:
    values = ((name, getattr(source, name)) for name in names)
    span.set_attributes({f"skillc.{name}": value for name, value in values if value is not None})
    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
