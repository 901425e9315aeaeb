ALTER TABLE skillc_keys ADD claims TEXT NOT NULL DEFAULT '{}';
ALTER TABLE skillc_keys ADD rate_limit TEXT;
-- An event that is not about a version has the skill_id '' and the version 0.
ALTER TABLE skillc_history ADD detail TEXT;

-- A call has an end. One that writes has a start and actions before that, and one that is about
-- people has subjects.
CREATE TABLE skillc_log (
    writer TEXT NOT NULL,
    number INTEGER NOT NULL,
    part TEXT NOT NULL,
    call_id TEXT NOT NULL,
    time TEXT NOT NULL,
    user_id TEXT,
    skill_id TEXT,
    version INTEGER,
    code_hash TEXT,
    operation TEXT,
    status INTEGER,
    duration_us INTEGER,
    read_only BOOLEAN NOT NULL,
    input TEXT,
    output TEXT,
    error TEXT,
    actions TEXT,
    logged_at TEXT NOT NULL,
    key_id TEXT,
    client_id TEXT,
    trace_id TEXT,
    traceparent TEXT,
    replay_of TEXT,
    call_count INTEGER,
    parent_call_id TEXT,
    subject TEXT,
    salt TEXT
);
-- Each commit lists the hashes of its entries in the log or the history. SQLite has no SHA-256,
-- so skillc seals what format 1 stored after this script, in the same transaction.
CREATE TABLE skillc_commits (
    writer TEXT NOT NULL,
    number INTEGER NOT NULL,
    time TEXT NOT NULL,
    previous TEXT NOT NULL,
    anchors TEXT NOT NULL,
    entries TEXT NOT NULL,
    hash TEXT NOT NULL,
    signature TEXT,
    PRIMARY KEY (writer, number)
);
INSERT INTO skillc_log (
    writer, number, part, call_id, time, user_id, skill_id, version, code_hash, operation, status,
    duration_us, read_only, input, output, error, actions, logged_at
)
SELECT 'format-1', rowid, 'end', call_id, time, user_id, skill_id, version, code_hash, operation,
    status, round(duration_ms * 1000), read_only, input, output, error, actions, logged_at
FROM skillc_calls ORDER BY rowid;
DROP TABLE skillc_calls;
CREATE UNIQUE INDEX skillc_log_by_writer ON skillc_log (writer, number);
CREATE INDEX skillc_log_by_call ON skillc_log (call_id, part);
CREATE INDEX skillc_log_by_time ON skillc_log (time);
CREATE INDEX skillc_log_as_logged ON skillc_log (logged_at);
CREATE INDEX skillc_log_of_staging ON skillc_log (skill_id, version, time) WHERE read_only;
CREATE INDEX skillc_log_by_trace ON skillc_log (trace_id) WHERE trace_id IS NOT NULL;
CREATE INDEX skillc_log_by_subject ON skillc_log (subject) WHERE subject IS NOT NULL;

-- One row for each call: its end, or else its start with the latest state of each action.
CREATE VIEW skillc_calls AS
SELECT call_id, time, user_id, skill_id, version, code_hash, operation, status,
    duration_us / 1000.0 AS duration_ms, read_only, input, output, error,
    CASE WHEN part = 'end' THEN actions ELSE (
        SELECT json_group_array(json(value)) FROM (
            SELECT value, max(printf('%s %20d', step.writer, step.number))
            FROM skillc_log AS step, json_each(step.actions)
            WHERE step.call_id = entry.call_id AND step.part IN ('start', 'action')
            GROUP BY CAST(key AS INTEGER) ORDER BY CAST(key AS INTEGER)
        )
    ) END AS actions,
    logged_at, key_id, client_id, trace_id, traceparent, replay_of,
    coalesce(call_count, 1) AS call_count, parent_call_id
FROM skillc_log AS entry
WHERE part = 'end' OR part = 'start' AND NOT EXISTS (
    SELECT 1 FROM skillc_log AS later
    WHERE later.call_id = entry.call_id AND later.part IN ('start', 'end') AND (
        later.part = 'end' OR (later.writer, later.number) > (entry.writer, entry.number)
    )
);

CREATE TABLE skillc_signatures (
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    action TEXT NOT NULL CHECK (action IN ('release', 'approval')),
    signed_by TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    statement TEXT NOT NULL,
    signature TEXT NOT NULL,
    PRIMARY KEY (skill_id, version, action, signed_by, fingerprint)
);
-- The reports of `skillc release --check`.
CREATE TABLE skillc_checks (
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    report TEXT NOT NULL,
    checked_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    PRIMARY KEY (skill_id, version)
);

DROP TRIGGER skillc_no_delete_of_approvals;
CREATE TRIGGER skillc_check_withdrawal BEFORE DELETE ON skillc_approvals BEGIN
    SELECT RAISE(
        ABORT, 'skillc: approvals are never changed or deleted; run skillc approve --withdraw'
    )
    WHERE 'withdrawn' IS NOT (
        SELECT event FROM skillc_history
        WHERE (skill_id, version, actor) = (OLD.skill_id, OLD.version, OLD.approved_by)
            AND event IN ('approved', 'withdrawn')
        ORDER BY id DESC LIMIT 1
    );
END;
CREATE TRIGGER skillc_record_key_insert AFTER INSERT ON skillc_keys BEGIN
    INSERT INTO skillc_history (skill_id, version, event, actor, note, detail)
    VALUES (
        '', 0, 'key_created',
        (SELECT actor FROM skillc_author), (SELECT note FROM skillc_author),
        json_object(
            'key_id', NEW.key_id, 'user_id', NEW.user_id, 'scopes', json(NEW.scopes),
            'created_at', NEW.created_at, 'expires_at', NEW.expires_at,
            'revoked_at', NEW.revoked_at, 'claims', json(NEW.claims), 'rate_limit', NEW.rate_limit
        )
    );
END;
CREATE TRIGGER skillc_record_key_update AFTER UPDATE ON skillc_keys
WHEN (
    NEW.key_id, NEW.key_hash, NEW.user_id, NEW.scopes, NEW.created_at, NEW.expires_at,
    NEW.revoked_at, NEW.claims, NEW.rate_limit
) IS NOT (
    OLD.key_id, OLD.key_hash, OLD.user_id, OLD.scopes, OLD.created_at, OLD.expires_at,
    OLD.revoked_at, OLD.claims, OLD.rate_limit
) BEGIN
    INSERT INTO skillc_history (skill_id, version, event, actor, note, detail)
    VALUES (
        '', 0, iif(OLD.revoked_at IS NULL AND NEW.revoked_at NOT NULL, 'key_revoked', 'key_changed'),
        (SELECT actor FROM skillc_author), (SELECT note FROM skillc_author),
        json_object(
            'key_id', NEW.key_id, 'user_id', NEW.user_id, 'scopes', json(NEW.scopes),
            'created_at', NEW.created_at, 'expires_at', NEW.expires_at,
            'revoked_at', NEW.revoked_at, 'claims', json(NEW.claims), 'rate_limit', NEW.rate_limit
        )
    );
END;
CREATE TRIGGER skillc_record_key_delete AFTER DELETE ON skillc_keys BEGIN
    INSERT INTO skillc_history (skill_id, version, event, actor, note, detail)
    VALUES (
        '', 0, 'key_deleted',
        (SELECT actor FROM skillc_author), (SELECT note FROM skillc_author),
        json_object(
            'key_id', OLD.key_id, 'user_id', OLD.user_id, 'scopes', json(OLD.scopes),
            'created_at', OLD.created_at, 'expires_at', OLD.expires_at,
            'revoked_at', OLD.revoked_at, 'claims', json(OLD.claims), 'rate_limit', OLD.rate_limit
        )
    );
END;
CREATE TRIGGER skillc_no_update_of_log BEFORE UPDATE ON skillc_log BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_log are never changed or deleted');
END;
CREATE TRIGGER skillc_no_update_of_commits BEFORE UPDATE ON skillc_commits BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_commits are never changed or deleted');
END;
CREATE TRIGGER skillc_no_update_of_signatures BEFORE UPDATE ON skillc_signatures BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_signatures are never changed or deleted');
END;
CREATE TRIGGER skillc_no_update_of_checks BEFORE UPDATE ON skillc_checks BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_checks are never changed or deleted');
END;
CREATE TRIGGER skillc_no_delete_of_checks BEFORE DELETE ON skillc_checks BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_checks are never changed or deleted');
END;

-- One row for each call that still counts against a limit, numbered within its bucket.
CREATE TABLE skillc_rate_limits (
    bucket TEXT NOT NULL,
    number INTEGER NOT NULL,
    expires_at TEXT NOT NULL,
    PRIMARY KEY (bucket, number)
) WITHOUT ROWID;
CREATE INDEX skillc_rate_limits_by_expiry ON skillc_rate_limits (expires_at);
-- One row for each idempotency key in use. The answer is encrypted.
CREATE TABLE skillc_idempotency (
    key_hash TEXT PRIMARY KEY,
    request_hash TEXT NOT NULL,
    call_id TEXT NOT NULL,
    wrote BOOLEAN NOT NULL DEFAULT 0,
    running_until TEXT NOT NULL,
    expires_at TEXT NOT NULL,
    answer BLOB
);
CREATE INDEX skillc_idempotency_by_expiry ON skillc_idempotency (expires_at);

-- Stopping a shadow run sets its end to the present.
CREATE TABLE skillc_shadow_runs (
    run_id INTEGER PRIMARY KEY,
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    live_version INTEGER NOT NULL,
    percent REAL NOT NULL CHECK (percent > 0 AND percent <= 100),
    started_by TEXT NOT NULL,
    started_at TEXT NOT NULL,
    ends_at TEXT NOT NULL
);
CREATE INDEX skillc_shadow_runs_by_end ON skillc_shadow_runs (ends_at);
-- Each gateway keeps its own totals up to date, as JSON.
CREATE TABLE skillc_shadow_results (
    run_id INTEGER NOT NULL,
    reporter TEXT NOT NULL,
    results TEXT NOT NULL,
    PRIMARY KEY (run_id, reporter)
);

INSERT INTO skillc_format (format) VALUES (2);
