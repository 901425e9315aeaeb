CREATE TABLE email_runs (
    run_id       TEXT NOT NULL PRIMARY KEY,
    user_id      TEXT NOT NULL,
    -- JSON: the contract, and the digests that subjects and paths are compared with.
    contract     TEXT NOT NULL,
    fingerprints TEXT NOT NULL,
    keep_until   TIMESTAMPTZ NOT NULL,
    attempts     INTEGER NOT NULL DEFAULT 0,
    decisions    INTEGER NOT NULL DEFAULT 0,
    -- Null while the run is open. Set once.
    ended_by     TEXT,
    cleanup      TEXT NOT NULL DEFAULT 'not_requested'
);

CREATE INDEX email_runs_by_age ON email_runs (keep_until);

CREATE TABLE email_observations (
    run_id      TEXT NOT NULL REFERENCES email_runs (run_id) ON DELETE CASCADE,
    attempt     INTEGER NOT NULL,
    observation TEXT NOT NULL,
    PRIMARY KEY (run_id, attempt)
);

CREATE TABLE email_receipts (
    run_id         TEXT NOT NULL REFERENCES email_runs (run_id) ON DELETE CASCADE,
    receipt_number INTEGER NOT NULL,
    receipt        TEXT NOT NULL,
    PRIMARY KEY (run_id, receipt_number)
);

-- Apart from the runs, so that evidence goes on time even while its mail cannot be removed.
CREATE TABLE email_mailboxes (
    recipient TEXT NOT NULL PRIMARY KEY,
    sweep_at  TIMESTAMPTZ NOT NULL
);

CREATE INDEX email_mailboxes_by_age ON email_mailboxes (sweep_at);
