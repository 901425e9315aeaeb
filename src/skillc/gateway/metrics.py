"""Prometheus metrics. Every label comes from a released contract, never from a request."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

import prometheus_client as prometheus
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from skillc.gateway.access import METRICS_SCOPE, has_scope
from skillc.gateway.refusals import RefusalCountingLog
from skillc.gateway.versions import VersionHost, VersionManager
from skillc.runtime.audit.records import CallRecord
from skillc.runtime.caller import Caller

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_MODES = ("live", "staging")
_LABELS = ("skill", "operation", "mode")
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


@dataclass(slots=True)
class _Tally:
    """Counts calls with the same labels. The library's own metrics would take a lock each time."""

    statuses: dict[int | None, int] = field(default_factory=lambda: defaultdict(int))
    buckets: list[int] = field(default_factory=lambda: [0] * (len(_BUCKETS) + 1))
    seconds: float = 0


class MeteredLog(Collector):
    """Counts calls and refusals on their way into the log, which all of them reach."""

    def __init__(self, log: RefusalCountingLog) -> None:
        self._log = log
        self.reserve, self.stored_subject_key = log.reserve, log.stored_subject_key
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        self._tallies: dict[tuple[str, str, str], _Tally] = defaultdict(_Tally)
        self.registry.register(self)
        self._violations = prometheus.Counter(
            "skillc_sandbox_violations",
            "Calls that the sandbox ended.",
            ("skill", "rule"),
            registry=self.registry,
        )
        self._failures = prometheus.Counter(
            "skillc_log_failures", "Records that could not be written.", registry=self.registry
        )

    @property
    def is_failing(self) -> bool:
        return self._log.is_failing

    async def write(self, record: CallRecord) -> None:
        try:
            await self._log.write(record)
        except Exception:
            self._failures.inc()
            self._count(record, 503)
            raise
        self._count(record, record.status)

    def collect(self) -> Iterator[Metric]:
        calls = CounterMetricFamily("skillc_calls", "Answered calls.", labels=[*_LABELS, "status"])
        description = "From a call's arrival until its answer is ready."
        seconds = HistogramMetricFamily("skillc_call_seconds", description, labels=_LABELS)
        bounds = [*(str(float(bound)) for bound in _BUCKETS), "+Inf"]
        for labels, tally in self._tallies.items():
            for status, count in tally.statuses.items():
                calls.add_metric([*labels, str(status)], count)
            buckets = list(zip(bounds, accumulate(tally.buckets), strict=True))
            seconds.add_metric(labels, buckets, tally.seconds)
        yield from (calls, seconds)

    def _count(self, record: CallRecord, status: int | None) -> None:
        if record.duration_ms is None:
            return  # The call is still running.
        skill = record.skill_id if record.skill_id and record.code_hash else ""
        tally = self._tallies[skill, record.operation or "", _MODES[record.read_only]]
        seconds = record.duration_ms / 1000
        tally.statuses[status] += 1
        tally.buckets[bisect_left(_BUCKETS, seconds)] += 1
        tally.seconds += seconds
        if record.error and "violation" in record.error:
            self._violations.labels(skill, record.error["violation"]["rule"]).inc()


@dataclass
class Metrics(Collector):
    """The metrics that one caller may see: all with `skillc:metrics`, or else its own skills'."""

    counted: prometheus.CollectorRegistry
    host: VersionHost
    manager: VersionManager
    caller: Caller

    def text(self) -> bytes:
        return prometheus.generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        for family in (*self.counted.collect(), *self._gauges()):
            family.samples = [
                sample
                for sample in family.samples
                if not sample.name.endswith("_created") and self._may_see(sample.labels)
            ]
            if family.samples:
                yield family

    def _may_see(self, labels: dict[str, str]) -> bool:
        skill = labels.get("skill")
        return has_scope(self.caller, METRICS_SCOPE) or bool(
            skill and has_scope(self.caller, skill)
        )

    def _gauges(self) -> Iterator[Metric]:
        connected = self.manager.is_connected
        yield GaugeMetricFamily("skillc_registry_up", "1 if the last poll worked.", connected)
        running, workers = Counter[str](), Counter[str]()
        for version in self.host.versions:
            running[version.contract.skill_id] += version.calls
            workers[version.contract.skill_id] += version.pool.size
        states = self.manager.states()
        serving = {state.skill_id: state.serving or 0 for state in states}
        failed = {state.skill_id: int(state.error is not None) for state in states}
        for name, description, values in (
            ("skillc_calls_running", "Calls that have not been answered yet.", running),
            ("skillc_workers", "Worker processes.", workers),
            ("skillc_serving_version", "The version that answers, or 0.", serving),
            ("skillc_start_failed", "1 while the active version does not start.", failed),
        ):
            family = GaugeMetricFamily(name, description, labels=["skill"])
            for skill_id, value in sorted(values.items()):
                family.add_metric([skill_id], value)
            yield family
