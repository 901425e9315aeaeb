CREATE INDEX skillc_log_by_skill ON skillc_log (skill_id, time);

-- How many signed approvals a gateway requires, and why it can serve nothing.
ALTER TABLE skillc_gateways ADD required_approvals INTEGER;
ALTER TABLE skillc_gateways ADD error TEXT;
-- The versions that gateways could not start. A row outlives its gateway.
CREATE TABLE skillc_start_failures (
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    gateway_id TEXT NOT NULL,
    error TEXT NOT NULL,
    PRIMARY KEY (skill_id, version)
);

CREATE TRIGGER skillc_check_rejection BEFORE UPDATE ON skills
WHEN NEW.active_flag > OLD.active_flag BEGIN
    SELECT RAISE(ABORT, 'skillc: this version was rejected; release a new one')
    FROM skillc_history
    WHERE (skill_id, version, event) = (NEW.skill_id, NEW.version, 'rejected');
END;

DROP TRIGGER IF EXISTS skillc_record_approval;
CREATE TRIGGER skillc_record_approval AFTER INSERT ON skillc_approvals BEGIN
    INSERT INTO skillc_history (skill_id, version, event, actor, note, detail)
    VALUES (
        NEW.skill_id, NEW.version, 'approved', NEW.approved_by, (SELECT note FROM skillc_author),
        json_object('digest', NEW.digest, 'approved_at', NEW.approved_at)
    );
END;

-- A key's events hold half of its hash, so that a replaced hash is found.
DROP TRIGGER IF EXISTS skillc_record_key_insert;
DROP TRIGGER IF EXISTS skillc_record_key_update;
CREATE TRIGGER skillc_record_key_insert AFTER INSERT ON skillc_keys BEGIN
    INSERT INTO skillc_history (skill_id, version, event, actor, note, detail)
    VALUES (
        '', 0, 'key_created',
        (SELECT actor FROM skillc_author), (SELECT note FROM skillc_author),
        json_object(
            'key_id', NEW.key_id, 'user_id', NEW.user_id, 'scopes', json(NEW.scopes),
            'created_at', NEW.created_at, 'expires_at', NEW.expires_at,
            'revoked_at', NEW.revoked_at, 'claims', json(NEW.claims), 'rate_limit', NEW.rate_limit,
            'hash_prefix', substr(NEW.key_hash, 1, 32)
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
            'revoked_at', NEW.revoked_at, 'claims', json(NEW.claims), 'rate_limit', NEW.rate_limit,
            'hash_prefix', substr(NEW.key_hash, 1, 32)
        )
    );
END;

INSERT INTO skillc_format (format) VALUES (3);
