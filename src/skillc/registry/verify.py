"""Checks the log and the history against their chains, and the tables against the history."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from hashlib import sha256
from typing import NamedTuple

import msgspec

from skillc.core.diagnostics import counted
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.registry import chain, history
from skillc.registry.chain import FORMAT_1, HISTORY, NAMESPACE, Commit, Entry, Values
from skillc.registry.connection import Registry, timestamp
from skillc.registry.replay import disagreements
from skillc.registry.signing.signers import AllowedSigners
from skillc.registry.signing.ssh import fingerprint, signer_of

MAX_FINDINGS = 1000

# A commit that was sealed shortly before a prune can be stored after it.
_COMMIT_LAG = timedelta(seconds=10)
_read_entries = msgspec.json.Decoder(list[Entry]).decode


class Head(msgspec.Struct, frozen=True):
    number: int
    hash: str
    time: str = ""


class Checkpoint(msgspec.Struct):
    time: str
    heads: dict[str, Head]
    """The head of each chain, by its writer."""


_read_anchors = msgspec.json.Decoder(dict[str, Head | None]).decode


@dataclass(frozen=True)
class Discrepancy:
    kind: str
    """edited, removed, added, reordered, unsigned or unpruned."""
    message: str
    writer: str | None = None
    number: int | None = None
    call_id: str | None = None


@dataclass
class Verification:
    findings: list[Discrepancy] = field(default_factory=list)
    """The first MAX_FINDINGS."""
    problems: int = 0
    records: int = 0
    events: int = 0
    writers: int = 0
    signed_writers: int = 0
    unsealed_events: int = 0
    """Changes in plain SQL since skillc last changed the registry."""
    unsealed_versions: int = 0
    """The number of versions whose hashes are not in the history yet."""
    erased_links: int = 0
    prunes: list[dict[str, str | None]] = field(default_factory=list)
    """The widest prune of each skill, and of all skills: its `before`, `skill`, `by` and `time`."""
    checked_signers: bool = False
    checked_checkpoint: bool = False

    def as_json(self) -> Json:
        return {"ok": not self.problems, **asdict(self), "summary": list(self.summary())}

    def summary(self) -> Iterator[str]:
        if self.problems > len(self.findings):
            yield f"only the first {len(self.findings)} problems are listed"
        for prune in self.prunes:
            calls = f"calls of {prune['skill']}" if prune["skill"] else "calls"
            yield "{} before {before} were pruned by {by} at {time}".format(calls, **prune)
        if self.erased_links:
            yield f"erased: {counted(self.erased_links, 'link')} to people"
        if self.unsealed_events:
            events = counted(self.unsealed_events, "event")
            yield f"not sealed yet: {events} from plain SQL; `skillc logs checkpoint` seals them"
        if self.unsealed_versions:
            versions = counted(self.unsealed_versions, "version")
            yield f"not sealed yet: the hashes of {versions}; `skillc logs checkpoint` seals them"
        if not self.checked_signers:
            yield "not checked without --signers: whether someone recomputed the hashes"
        if not self.checked_checkpoint:
            yield "not checked without --checkpoint: whether a chain was cut off or removed whole"
        yield (
            f"{counted(self.problems, 'problem') if self.problems else 'no problems'} in "
            f"{counted(self.records, 'record')} from {counted(self.writers, 'writer')} "
            f"({self.signed_writers} signed) and {counted(self.events, 'event')}"
        )


def checkpoint(db: Registry) -> Checkpoint:
    """The head of each chain. It first seals the changes that were made in plain SQL."""
    history.seal(db)
    with db.snapshot():
        last = filter(None, (chain.head(db, writer) for writer in chain.writers(db)))
        heads = {commit.writer: Head(commit.number, commit.hash, commit.time) for commit in last}
    return Checkpoint(timestamp(db.now()), heads)


def read_checkpoint(data: bytes, label: str) -> Checkpoint:
    try:
        return msgspec.convert(json.loads(data), Checkpoint)
    except (ValueError, RecursionError) as error:
        raise SkillcError(f"{label} is not from `skillc logs checkpoint`: {error}") from None


def verify(
    db: Registry,
    signers: AllowedSigners | None = None,
    known: Checkpoint | None = None,
    accepted: Checkpoint | None = None,
) -> Verification:
    """Verifies the registry. A chain whose head is in `accepted` needs no signature.

    A head in `known` still needs one, or a new checkpoint would accept an earlier forged chain.
    """
    with db.snapshot():
        verifier = _Verifier(db, signers, known, accepted)
        verifier.run()
    result = verifier.result
    result.checked_signers, result.checked_checkpoint = signers is not None, known is not None
    return result


class _Prune(NamedTuple):
    before: str
    settled: str
    """The prune must have deleted the entries of commits that are older than this time."""


class _Verifier:
    def __init__(
        self,
        db: Registry,
        signers: AllowedSigners | None,
        known: Checkpoint | None,
        accepted: Checkpoint | None,
    ) -> None:
        self.result = Verification()
        self._db, self._signers = db, signers
        self._heads, self._accepted = (one.heads if one else {} for one in (known, accepted))
        self._format_1_needs_anchor = False
        self._prunes: dict[str | None, _Prune] = {}
        self._from_sql = history.from_sql(db)
        self._unsealed: set[int] = set()
        self._last_anchors = ""
        self._rows = self._missing_links = self._unpruned = 0

    def run(self) -> None:
        self._check_chain(HISTORY)
        for message in disagreements(self._db):
            self._report("edited", message, HISTORY)
        self.result.unsealed_versions = len(history.unsealed_versions(self._db))
        erased = self._read_deletions()
        self._rows = 0
        for writer in self._writers():
            self._check_chain(writer)
        if stray := self._db.value("SELECT count(*) FROM skillc_log") - self._rows:
            self._report("added", f"no chain holds {counted(stray, 'row')} of skillc_log")
        if self._format_1_needs_anchor and not self.result.signed_writers:
            message = "no listed key has signed for the records of format 1 yet"
            self._report("unsigned", message, FORMAT_1)
        self.result.erased_links = min(erased, self._missing_links)
        if self._missing_links > erased:
            links = counted(self._missing_links - erased, "link")
            self._report("removed", f"{links} to people went missing without `logs erase`")
        if self._unpruned:
            self._report(
                "unpruned",
                f"a prune in the history left {counted(self._unpruned, 'row')} that it covers; "
                "if it was interrupted, run it again",
            )

    def _writers(self) -> Iterator[str]:
        db = self._db
        yield from (writer for writer in chain.writers(db) if writer != HISTORY)
        others = {w for w in (*chain.writers(db, "skillc_log"), *self._heads) if w != HISTORY}
        yield from sorted((w for w in others if chain.head(db, w) is None), key=str)

    def _read_deletions(self) -> int:
        """Notes the prunes, and returns the number of erased links."""
        erased, widest = 0, {}
        for event in history.events(self._db, "pruned", "erased"):
            match event["detail"] if event["id"] not in self._unsealed else None:
                case {"links": int(count)}:
                    erased += count
                case {"before": str(before), "skill": str() | None as skill}:
                    tag = None if skill is None else chain.skill_tag(skill)
                    if tag not in self._prunes or before >= self._prunes[tag].before:
                        with suppress(ValueError, TypeError, OverflowError):
                            settled = (
                                datetime.fromisoformat(max(event["time"], before)) - _COMMIT_LAG
                            )
                            self._prunes[tag] = _Prune(before, timestamp(settled))
                            facts = {"by": history.author(event), "time": event["time"]}
                            widest[tag] = {"before": before, "skill": skill, **facts}
        self.result.prunes = list(widest.values())
        return erased

    def _check_chain(self, writer: str) -> None:
        rows, rows_before = chain.stored_entries(self._db, writer), self._rows
        row, last = next(rows, None), None
        for commit in chain.commits(self._db, writer):
            for entry in self._check_commit(commit, last):
                while row and row[0] < entry.number:
                    self._added(writer, *row)
                    row = next(rows, None)
                if row and row[0] == entry.number:
                    self._compare(commit, entry, row[1])
                    row = next(rows, None)
                elif not self._is_pruned(entry):
                    self._missing(writer, entry)
            last = commit
        while row:
            self._added(writer, *row)
            row = next(rows, None)
        if writer in self._heads:
            self._check_head(writer, self._heads[writer], "the checkpoint")
        if last and writer != HISTORY:
            self.result.writers += 1
            self._check_signature(last, has_rows=self._rows > rows_before)

    def _check_commit(self, commit: Commit, previous: Commit | None) -> list[Entry]:
        writer, number = commit.writer, commit.number
        try:
            entries = _read_entries(commit.entries)
        except (ValueError, TypeError):
            entries = []
        if commit.hash != commit.computed_hash() or bytes in map(type, commit) or not entries:
            self._report("edited", f"{_commit(commit, entries)} was edited", writer, number)
        elif commit.anchors and commit.anchors != self._last_anchors:
            self._check_anchors(commit)
        if previous is None:
            if commit.previous and not self._is_old(writer, commit.time):
                message = f"the entries before {_commit(commit, entries)} were removed"
                self._report("removed", message, writer, number)
        elif commit.previous != previous.link():
            message = f"what came just before {_commit(commit, entries)} was removed or rewritten"
            self._report("removed", message, writer, number)
        elif previous.signature is not None and commit.signature is None:
            self._report("unsigned", f"{_commit(commit, entries)} is not signed", writer, number)
        return entries

    def _compare(self, commit: Commit, entry: Entry, values: Values) -> None:
        self._rows += 1
        if commit.writer == HISTORY:
            self.result.events += 1
        elif entry.part == "end":
            self.result.records += 1
        # SQLite lets any column hold bytes, which JSON cannot tell from their base64 text.
        if sha256(chain.content(values)).hexdigest() != entry.hash or bytes in map(type, values):
            if values[1] == entry.name:
                self._report_entry("edited", commit.writer, entry, "was edited")
            else:
                other = _describe(values[0], values[1], None)
                self._report_entry("reordered", commit.writer, entry, f"was replaced by {other}")
        elif self._prunes and self._is_pruned(entry, commit.time):
            self._unpruned += 1

    def _missing(self, writer: str, entry: Entry) -> None:
        if entry.part == "subject":
            self._missing_links += 1
        else:
            self._report_entry("removed", writer, entry, "was removed")

    def _added(self, writer: str, number: int, values: Values) -> None:
        self._rows += 1
        if writer == HISTORY:
            self._unsealed.add(number)
            if number in self._from_sql:
                self.result.unsealed_events += 1
                return
        entry = Entry(number, str(values[0]), str(values[1]), str(values[2]), "", "")
        self._report_entry("added", writer, entry, "was added: no commit lists it")

    def _is_pruned(self, entry: Entry, sealed: str = "") -> bool:
        for tag in (None, entry.skill):
            prune = self._prunes.get(tag)
            if prune and entry.time < prune.before and sealed < prune.settled:
                return True
        return False

    def _is_old(self, writer: str, time: str) -> bool:
        """Whether a prune may have deleted a commit of this time."""
        return writer != HISTORY and None in self._prunes and str(time) < self._prunes[None].before

    def _check_signature(self, last: Commit, *, has_rows: bool) -> None:
        """Checks a signature. The last one covers the chain, and the others locate an error."""
        if last.signature is None:
            accepted = self._accepted.get(last.writer)
            if not (self._signers and has_rows) or (accepted and accepted.hash == last.hash):
                return
            if last.writer == FORMAT_1:
                self._format_1_needs_anchor = True
            else:
                message = f"writer {last.writer} did not sign its records, the last at {last.time}"
                self._report("unsigned", message, last.writer, last.number)
        elif self._signature_error(last) is None:
            self.result.signed_writers += 1
        else:
            for commit in chain.commits(self._db, last.writer):
                if error := self._signature_error(commit):
                    entries = []
                    with suppress(ValueError, TypeError):
                        entries = _read_entries(commit.entries)
                    message = f"{_commit(commit, entries)} {error}"
                    self._report("unsigned", message, commit.writer, commit.number)
                    break

    def _signature_error(self, commit: Commit) -> str | None:
        key = signer_of(str(commit.signature), NAMESPACE, str(commit.hash))
        if key is None:
            return "has no valid signature"
        with suppress(ValueError, TypeError):
            time = datetime.fromisoformat(commit.time)
            if self._signers is None or self._signers.lists(key, NAMESPACE, time):
                return None
        return f"is signed by {fingerprint(key)}, which the signers do not list for {commit.time}"

    def _check_anchors(self, commit: Commit) -> None:
        """Checks the signed heads of the history and of format 1's records, which have no key."""
        self._last_anchors, source = commit.anchors, f"the signature of writer {commit.writer}"
        with suppress(ValueError):
            anchors = _read_anchors(commit.anchors)
            if head := anchors.get(HISTORY):
                self._check_head(HISTORY, head, source)
            old, signed = chain.head(self._db, FORMAT_1), anchors.get(FORMAT_1)
            if (old and old.hash) != (signed and signed.hash):
                self._report("edited", f"the records of format 1 differ from {source}", FORMAT_1)

    def _check_head(self, writer: str, head: Head, source: str) -> None:
        first = self._db.rows(
            "SELECT number, hash FROM skillc_commits WHERE writer = ? AND number >= ? "
            "ORDER BY number LIMIT 1",
            *(writer, head.number),
        )
        name = "the history" if writer == HISTORY else f"writer {writer}"
        if not first:
            error = "was cut off" if chain.head(self._db, writer) else "is missing"
            message = f"{name} {error}: {source} has its entry {head.number}"
            self._report("removed", message, writer, head.number)
        elif first[0]["hash"] != head.hash and not (
            first[0]["number"] > head.number and self._is_old(writer, head.time)
        ):
            message = (
                f"{name} was rewritten at or before entry {head.number}: it differs from {source}"
            )
            self._report("edited", message, writer, head.number)

    def _report_entry(self, kind: str, writer: str, entry: Entry, what: str) -> None:
        subject = _describe(entry.part, entry.name, entry.number)
        call_id = None if writer == HISTORY else entry.name
        self._report(kind, f"{subject} ({entry.time}) {what}", writer, entry.number, call_id)

    def _report(
        self,
        kind: str,
        message: str,
        writer: str | None = None,
        number: int | None = None,
        call_id: str | None = None,
    ) -> None:
        self.result.problems += 1
        if len(self.result.findings) < MAX_FINDINGS:
            self.result.findings.append(
                Discrepancy(kind, message, writer and str(writer), number, call_id)
            )


_PARTS = {"start": "the start of call", "action": "an action of call", "subject": "a link of call"}


def _describe(part: str, name: str, number: int | None) -> str:
    if part == "event":
        return f"the event {name}" + ("" if number is None else f", id {number} in the history")
    return f"{_PARTS.get(part, 'call')} {name}"


def _commit(commit: Commit, entries: list[Entry]) -> str:
    first = f", with {_describe(entries[0].part, entries[0].name, None)}" if entries else ""
    return f"commit {commit.number} of writer {commit.writer} ({commit.time}{first})"
