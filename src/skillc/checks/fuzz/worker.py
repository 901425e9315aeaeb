"""The process that fuzzes one skill. It reads a job and writes progress, then a report."""

import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from skillc.checks.fuzz.engine import SchemathesisRunner
from skillc.checks.fuzz.probes import probe, probe_mock_answers
from skillc.checks.fuzz.results import FuzzOptions, Progress, SkillReport
from skillc.checks.fuzz.run import FuzzRun, NoAnswerError
from skillc.checks.fuzz.simulate import simulate
from skillc.checks.fuzz.target import running_server, working_tree
from skillc.core.diagnostics import DiagnosticError
from skillc.core.errors import SkillcError
from skillc.core.project import Project


def fuzz_skill(
    project: Project | None, skill: str, options: FuzzOptions, show: Callable[[Progress], None]
) -> SkillReport:
    with ExitStack() as stack:
        if options.url:
            target = running_server(project, skill, options.url, options)
        else:
            target = stack.enter_context(working_tree(project or Project.find(), skill, options))
        run = FuzzRun(target, options, show)
        if reason := target.no_sandbox_because:
            run.report.no_sandbox_because = reason
            run.note(f"The handlers did not run in the sandbox: {reason}")
        if reason := target.stateless_because:
            run.note(f"The resource life-cycle checks are left out, because {reason}")
        for check, reason in target.skipped_checks.items():
            run.note(f"The spec leaves out {check}: {reason.strip().rstrip('.')}")
        if options.url and not target.needs_credentials:
            run.note("Authentication is not checked, because the server asks for no credentials")
        with suppress(NoAnswerError):
            probe(run)
            if run.operations:
                SchemathesisRunner(run).run()
            probe_mock_answers(run)
            if not (options.url or options.mock):
                stack.close()
                started = time.perf_counter()
                simulate(project or Project.find(), run)
                run.report.simulation_seconds = time.perf_counter() - started
        return run.finish()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Cleans up scratch databases.
    # Output from handlers must not mix with the messages to the parent process.
    with os.fdopen(os.dup(1), "wb", buffering=0) as channel:
        os.dup2(2, 1)
        project, skill, options = pickle.load(sys.stdin.buffer)

        def send(message: Progress | SkillReport) -> None:
            channel.write(pickle.dumps(message))

        try:
            send(fuzz_skill(project, skill, options, send))
        except SkillcError as error:
            report = SkillReport(skill, options.command(skill), error=str(error))
            report.findings = error.diagnostics if isinstance(error, DiagnosticError) else []
            send(report)
        except (KeyboardInterrupt, BrokenPipeError):
            sys.exit(1)
