-- A run whose mail was found. The mock of Mailpit never lists any mail, so without this run
-- fuzzing would reach neither revealLink's answer nor the decision to continue.
INSERT INTO email_runs (run_id, user_id, contract, fingerprints, keep_until, attempts, ended_by)
VALUES (
    '5eed0000-0000-4000-8000-000000000001',
    'dev',
    '{"run_id": "5eed0000-0000-4000-8000-000000000001",
      "mailbox_id": "5eed0000000000000000000000000001",
      "recipient": "run-5eed0000000000000000000000000001@email-test.example.com",
      "event": "signup", "expected_subject": "{code}",
      "link_host": "staging.shop.example", "link_path_prefix": "/", "max_attempts": 10,
      "started_at": "2026-01-01T09:00:00Z", "expires_at": "2026-01-01T09:05:00Z"}',
    '{"salt": "seed", "subject": [null], "path": []}',
    '9999-01-01T00:00:00.000000Z',
    1,
    'message_found'
);

INSERT INTO email_observations (run_id, attempt, observation)
VALUES (
    '5eed0000-0000-4000-8000-000000000001',
    1,
    '{"run_id": "5eed0000-0000-4000-8000-000000000001",
      "status": "found", "reason": null, "ended_by": "message_found",
      "attempt": 1, "attempts_left": 0, "observed_at": "2026-01-01T09:00:02Z",
      "messages_seen": 1, "message_id": "seed", "received_at": "2026-01-01T09:00:01Z",
      "recipient_matches": true, "correlation_matches": true, "received_in_time": true,
      "subject_matches": true, "link_matches": true,
      "links": [{"url": "https://staging.shop.example/[redacted]",
                 "host_matches": true, "purpose_matches": true}]}'
);
