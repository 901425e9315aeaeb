"""The simulation as the last phase of a fuzz run."""

from skillc.checks.fuzz.results import FuzzFailure
from skillc.checks.fuzz.run import FuzzRun
from skillc.checks.fuzz.simulation.check_access import check_access
from skillc.checks.fuzz.simulation.check_calls import (
    SERVER_ERROR,
    check_crash,
    check_invariants,
    check_refusal,
)
from skillc.checks.fuzz.simulation.context import Simulation
from skillc.checks.fuzz.simulation.learning import learn_columns, starting_states
from skillc.checks.fuzz.simulation.machine import find_bugs
from skillc.checks.fuzz.simulation.runner import started
from skillc.checks.fuzz.simulation.saved_tests import saved_test
from skillc.checks.fuzz.simulation.story import story
from skillc.core.contract.effects import listed_name
from skillc.core.contract.model import Operation
from skillc.core.project import Project

_AFTER_EACH_CALL = (check_access, check_refusal, check_invariants, check_crash)


def simulate(project: Project, run: FuzzRun) -> None:
    contract, options = run.target.contract, run.options
    settings = contract.document["x-skill"].get("fuzz", {})
    crashing = [
        operation
        for operation, report in run.reports.items()
        if any(failure.check == SERVER_ERROR for failure in report.failures)
    ]
    # What the sandbox has stopped must not run outside it.
    operations = [one for one in run.operations if not (options.sandbox and one in crashing)]
    if not (operations and (contract.database or contract.upstreams or contract.skills)):
        return
    with started(project, contract.skill_id, settings.get("settings")) as runner:
        if reason := runner.why_not_postgres:
            run.note(f"Races inside transactions were not tried on SQLite: {reason}")
        database = "PostgreSQL" if runner.on_postgres else "SQLite"
        run.report.simulated_on = database if contract.database else "mocks"
        run.coverage.sees_effects = True
        sim = Simulation(runner, options, operations, run.coverage)
        sim.silenced |= {(SERVER_ERROR, operation) for operation in crashing}
        for operation in operations:
            for check, reason in (
                settings.get("waivers", {}).get(listed_name(operation), {}).items()
            ):
                sim.silenced.add((check, operation))
                run.note(f"The spec waives {check} ({reason.strip().rstrip('.')})", operation)
        for name, rows in runner.initial.violations.items():
            message = f"the seed breaks the invariant {name}"
            run.fail(operations[0], FuzzFailure("invariant", message, f"It selects {rows}"), None)
        current: Operation = operations[0]
        try:
            learn_columns(sim)
            starts = starting_states(sim)
            sim.after_each_call = _AFTER_EACH_CALL
            for done, current in enumerate(operations, 1):
                for bug in find_bugs(sim, current, starts[current], options.seed, options.examples):
                    failure = FuzzFailure(bug.check, bug.message, story(bug))
                    failure.test = saved_test(sim, bug)
                    run.fail(bug.operation, failure, None)
                run.progress("simulation", done, len(operations))
        except TimeoutError:
            raise run.unanswered(current, None, "A simulated call did not end") from None
    if unused := run.coverage.unused_effects():
        run.note(f"No call used these effects: {', '.join(unused)}")
