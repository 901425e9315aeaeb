"""`skillc shadow`, and what the review says of its results."""

import json
from datetime import datetime, timedelta

import pytest

from skillc.core.jsonvalue import dumps
from skillc.registry import history, shadows, verify
from skillc.registry.location import opened
from skillc.registry.shadow_results import Difference, ShadowResults
from support.registries import stock


@pytest.fixture
def notes(configured, skillc):
    stock(configured, approved=(1, 2), unapproved=(3,))
    skillc("activate", "notes", 1)
    return configured


def listed(skillc):
    return json.loads(skillc("shadow", "notes", "--format", "json").stdout)["runs"]


def results_of(*calls):
    results = ShadowResults()
    for number, differences in enumerate(calls):
        results.add_call(f"call-{number}", "add", dict.fromkeys(differences, ("<integer>", None)))
    return results


def test_a_run_starts_pauses_is_replaced_and_stops_in_the_history(notes, skillc):
    assert "has had no shadow run" in skillc("shadow", "notes").stdout
    skillc("shadow", "notes", 3, "--percent", 2.5, "--for", "15m", "--by", "ana", "--note", "vat")
    [run] = listed(skillc)
    assert (run["version"], run["live_version"], run["percent"]) == (3, 1, 2.5)
    length = datetime.fromisoformat(run["ends_at"]) - datetime.fromisoformat(run["started_at"])
    assert abs(length - timedelta(minutes=15)) < timedelta(seconds=1)
    assert run["state"] == "running"

    skillc("activate", "notes", 2)
    assert listed(skillc)[0]["state"] == "paused"
    skillc("shadow", "notes", 1, "--by", "bo")
    assert [run["state"] for run in listed(skillc)] == ["running", "ended"]
    assert "tries version 1" in skillc("shadow", "notes", 3, "--stop", expect=1).stderr
    skillc("shadow", "notes", "--stop", "--by", "cy")
    assert "no shadow run to stop" in skillc("shadow", "notes", "--stop", expect=1).stderr

    with opened(notes) as db:
        assert shadows.unfinished(db) == []
        events = history.events(db, "shadow_started", "shadow_stopped")
        assert [(row["event"], row["version"], row["actor"], row["note"]) for row in events] == [
            ("shadow_started", 3, "ana", "vat"),
            ("shadow_stopped", 3, "bo", None),
            ("shadow_started", 1, "bo", None),
            ("shadow_stopped", 1, "cy", None),
        ]
        verified = verify.verify(db)
        assert (verified.problems, verified.unsealed_events) == (0, 0)


@pytest.mark.parametrize(
    ("live", "candidate", "words"),
    [
        ("<string:5>", "<string:5>", "value differs"),
        ("<string:5>", "<string:6>", "length differs"),
        ("<array:2>", "<array:0>", "length differs"),
        ("<integer>", "<string:2>", "type differs"),
        ("<integer>", None, "type differs"),
        ("<integer>", "<number>", "value differs"),
        ("paid", "<enum>", "value differs"),
        (7, "<integer>", "value differs"),
        ("<absent>", "<boolean>", "added"),
    ],
)
def test_an_example_says_what_differs(live, candidate, words):
    results = ShadowResults()
    results.add_call("call", "add", {Difference("answer", place="/body/a"): (live, candidate)})
    assert list(results.lines())[-1].endswith(f"({words})")


def test_bad_requests_are_refused_with_their_cause(notes, skillc):
    for arguments, code, message in [
        (("notes", 9), 1, "has no version 9"),
        (("note", 2), 1, "no skill 'note'"),
        (("note", "--stop"), 1, "no skill 'note'"),
        (("notes", 2, "--percent", 0), 2, "above 0"),
        (("notes", 2, "--percent", 101), 2, "at most 100"),
        (("notes", 2, "--percent", "nan"), 2, "above 0"),
        (("notes", 2, "--for", "soon"), 2, "--for takes"),
        (("notes", 2, "--for", "0s"), 2, "next 30 days"),
        (("notes", 2, "--for", "9w"), 2, "next 30 days"),
        (("notes", "--percent", 5), 2, "give a VERSION"),
    ]:
        assert message in skillc("shadow", *arguments, expect=code).stderr
    skillc("disable", "notes")
    assert "no version of notes is active" in skillc("shadow", "notes", 2, expect=1).stderr
    assert listed(skillc) == []


def test_the_review_adds_up_what_the_gateways_report(notes, skillc):
    both = [
        Difference("answer", place="/body/vat_total"),
        Difference("write_changed", "add_invoice", "/gross_cents"),
    ]
    with opened(notes) as db:
        run = shadows.start(db, "notes", 3, "ana")
        for gateway, calls in [("a", [both]), ("a", [both, both]), ("b", [both, *[[]] * 9997])]:
            shadows.report(db, run.run_id, gateway, dumps(results_of(*calls).as_json()))
    review = ("approve", "notes", "--by", "bo", "--dry-run")
    sentence = "10,000 calls; 3 differ, at `/body/vat_total`, and in `add_invoice`'s `gross_cents`"
    assert sentence in skillc(*review, 3).stdout
    assert "10,000" not in skillc(*review, 2).stdout
    [run] = json.loads(skillc(*review, 3, "--format", "json").stdout)["shadow"]
    assert [one["calls"] for one in run["differences"]] == [3, 3]


def test_results_stay_small_however_calls_differ():
    results = results_of(*([Difference("answer", place=f"/body/{n}")] for n in range(1000)))
    assert (results.differing, len(results.differences), len(results.examples)) == (1000, 200, 20)
    assert results.summary.endswith("`/body/10` and `/body/11`, and in other places")
