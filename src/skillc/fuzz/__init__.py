"""Fuzzing: Schemathesis and boundary probes against a skill's HTTP endpoints."""

from skillc.fuzz.launch import fuzz, fuzz_each
from skillc.fuzz.results import Options, SkillReport

__all__ = ["Options", "SkillReport", "fuzz", "fuzz_each"]
