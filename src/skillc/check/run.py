"""Runs every stage, whatever became of the one before."""

import time
from collections.abc import Callable
from dataclasses import replace

from skillc.check.results import STAGES, Outcome, Result, Stage, Status
from skillc.check.stages import Request, Stages
from skillc.diagnostics import DiagnosticError, suggestion
from skillc.errors import RefusedError, SkillcError
from skillc.project import Project
from skillc.scan import Report


def check(project: Project, request: Request, on_start: Callable[[str], None]) -> Result:
    for name in sorted(set(request.skip).difference(STAGES)):
        raise SkillcError(f"--skip: unknown stage {name!r}; {suggestion(name, STAGES)}")
    if set(request.skip) == set(STAGES):
        raise SkillcError("--skip leaves no stage to run")
    if request.require and "scan" in request.skip:
        raise SkillcError("--require needs the stage that --skip scan leaves out")
    stages = Stages(project, request)
    done = []
    for name in STAGES:
        started = time.monotonic()
        if name in request.skip:
            outcome = Outcome(Status.SKIPPED, "left out by --skip")
        else:
            on_start(name)
            outcome = _attempt(getattr(stages, name))
        done.append(Stage(name, outcome, time.monotonic() - started))
    if stages.scanned:
        done = [_concealed(stage, stages.scanned) for stage in done]
    return Result(done, stages.ids)


def _attempt(stage: Callable[[], Outcome]) -> Outcome:
    try:
        return stage()
    except DiagnosticError as findings:
        return Outcome(Status.FAILED, "stopped by what it found", findings.diagnostics)
    except RefusedError as refusal:
        return Outcome(Status.FAILED, str(refusal))
    except SkillcError as error:
        return Outcome(Status.NOT_RUN, str(error))
    except Exception as error:  # noqa: BLE001 - the other stages must still run and report
        return Outcome(Status.NOT_RUN, f"it crashed: {type(error).__name__}: {error}")


def _concealed(stage: Stage, scanned: Report) -> Stage:
    """Other stages quote the sources, and so would show the secrets that scan found."""
    outcome = stage.outcome
    diagnostics = [scanned.concealed(found) for found in outcome.diagnostics]
    return replace(
        stage, outcome=Outcome(outcome.status, scanned.conceal(outcome.summary), diagnostics)
    )
