ALTER TABLE skillc_keys ADD claims TEXT NOT NULL DEFAULT '{}';
ALTER TABLE skillc_keys ADD rate_limit TEXT;
ALTER TABLE skillc_calls ADD key_id TEXT;
ALTER TABLE skillc_calls ADD client_id TEXT;
ALTER TABLE skillc_calls ADD trace_id TEXT;
ALTER TABLE skillc_calls ADD traceparent TEXT;
ALTER TABLE skillc_calls ADD replay_of TEXT;
CREATE INDEX skillc_calls_by_trace ON skillc_calls (trace_id) WHERE trace_id IS NOT NULL;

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

INSERT INTO skillc_format (format) VALUES (2);
