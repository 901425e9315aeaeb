CREATE TABLE skillc_format (
    format INTEGER PRIMARY KEY,
    applied_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
);
-- An existing table with these five columns is adopted, with its rows.
CREATE TABLE IF NOT EXISTS skills (
    skill_id TEXT NOT NULL,
    version INT NOT NULL,
    schema JSONB NOT NULL,
    code_hash TEXT NOT NULL,
    active_flag BOOLEAN NOT NULL DEFAULT 0
);
UPDATE skills SET active_flag = 0 WHERE active_flag IS NULL;
CREATE UNIQUE INDEX skillc_one_row_a_version ON skills (skill_id, version);
CREATE UNIQUE INDEX skillc_one_active_version ON skills (skill_id) WHERE active_flag;

CREATE TABLE skillc_bundles (
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    digest TEXT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (skill_id, version)
);
CREATE TABLE skillc_approvals (
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    digest TEXT NOT NULL,
    approved_by TEXT NOT NULL CHECK (trim(approved_by) <> ''),
    approved_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    PRIMARY KEY (skill_id, version, digest, approved_by)
);
CREATE TABLE skillc_history (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    event TEXT NOT NULL,
    actor TEXT,
    note TEXT,
    database_role TEXT
);
CREATE INDEX skillc_history_by_skill ON skillc_history (skill_id, id);
-- Holds a row only inside a transaction of skillc's commands, which the history then names.
CREATE TABLE skillc_author (actor TEXT, note TEXT);
CREATE TABLE skillc_keys (
    key_id TEXT PRIMARY KEY,
    key_hash TEXT NOT NULL UNIQUE,
    user_id TEXT NOT NULL,
    scopes TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    expires_at TEXT,
    revoked_at TEXT
);
CREATE TABLE skillc_calls (
    call_id TEXT PRIMARY KEY,
    time TEXT NOT NULL,
    user_id TEXT,
    skill_id TEXT,
    version INTEGER,
    code_hash TEXT,
    operation TEXT,
    status INTEGER,
    duration_ms REAL,
    read_only BOOLEAN NOT NULL,
    input TEXT,
    output TEXT,
    error TEXT,
    actions TEXT,
    logged_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
);
CREATE INDEX skillc_calls_by_time ON skillc_calls (time);
CREATE INDEX skillc_calls_as_logged ON skillc_calls (logged_at);
CREATE INDEX skillc_staging_calls ON skillc_calls (skill_id, version, time) WHERE read_only;
CREATE TABLE skillc_gateways (
    gateway_id TEXT PRIMARY KEY,
    skills TEXT NOT NULL,
    seen_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
);
INSERT INTO skillc_history (skill_id, version, event, note)
SELECT skill_id, version, 'adopted', CASE WHEN active_flag THEN 'active' END FROM skills;

-- INSERT OR REPLACE deletes without running delete triggers, so inserts are guarded too.
CREATE TRIGGER skillc_check_insert BEFORE INSERT ON skills BEGIN
    SELECT RAISE(ABORT, 'skillc: a version is inserted inactive, and activated by UPDATE')
    WHERE NEW.active_flag IS NOT 0;
    SELECT CASE
        WHEN code_hash IS NEW.code_hash THEN RAISE(IGNORE)
        ELSE RAISE(ABORT, 'skillc: this version is released with another code_hash')
    END
    FROM skills WHERE skill_id = NEW.skill_id AND version = NEW.version;
END;
CREATE TRIGGER skillc_switch BEFORE UPDATE ON skills BEGIN
    SELECT RAISE(ABORT, 'skillc: this version is released, so only its active_flag can change')
    WHERE (NEW.rowid, NEW.skill_id, NEW.version, NEW.schema, NEW.code_hash)
        IS NOT (OLD.rowid, OLD.skill_id, OLD.version, OLD.schema, OLD.code_hash);
    SELECT RAISE(ABORT, 'skillc: active_flag is true or false')
    WHERE NEW.active_flag IS NOT 0 AND NEW.active_flag IS NOT 1;
    SELECT RAISE(ABORT, 'skillc: this version has no bundle; run skillc release')
    WHERE NEW.active_flag > OLD.active_flag AND NOT EXISTS (
        SELECT 1 FROM skillc_bundles WHERE skill_id = NEW.skill_id AND version = NEW.version
    );
    SELECT RAISE(ABORT, 'skillc: this version is not approved; run skillc approve')
    WHERE NEW.active_flag > OLD.active_flag AND NOT EXISTS (
        SELECT 1 FROM skillc_bundles JOIN skillc_approvals USING (skill_id, version, digest)
        WHERE skill_id = NEW.skill_id AND version = NEW.version
    );
    UPDATE skills SET active_flag = 0
    WHERE NEW.active_flag AND skill_id = NEW.skill_id AND version <> NEW.version AND active_flag;
END;
CREATE TRIGGER skillc_check_bundle BEFORE INSERT ON skillc_bundles BEGIN
    SELECT RAISE(ABORT, 'skillc: the bundle has no row in skills') WHERE NOT EXISTS (
        SELECT 1 FROM skills WHERE skill_id = NEW.skill_id AND version = NEW.version
    );
    SELECT RAISE(ABORT, 'skillc: rows of skillc_bundles are never changed or deleted')
    FROM skillc_bundles WHERE skill_id = NEW.skill_id AND version = NEW.version;
END;
CREATE TRIGGER skillc_check_approval BEFORE INSERT ON skillc_approvals BEGIN
    SELECT RAISE(ABORT, 'skillc: the approval is not for the stored bundle') WHERE NOT EXISTS (
        SELECT 1 FROM skillc_bundles
        WHERE (skill_id, version, digest) = (NEW.skill_id, NEW.version, NEW.digest)
    );
    SELECT RAISE(IGNORE) FROM skillc_approvals
    WHERE (skill_id, version, digest, approved_by)
        = (NEW.skill_id, NEW.version, NEW.digest, NEW.approved_by);
END;
CREATE TRIGGER skillc_check_history BEFORE INSERT ON skillc_history BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_history are never changed or deleted')
    FROM skillc_history WHERE id = NEW.id;
END;

CREATE TRIGGER skillc_record_row AFTER INSERT ON skills BEGIN
    INSERT INTO skillc_history (skill_id, version, event, actor, note)
    VALUES (
        NEW.skill_id, NEW.version, 'registered',
        (SELECT actor FROM skillc_author), (SELECT note FROM skillc_author)
    );
END;
CREATE TRIGGER skillc_record_bundle AFTER INSERT ON skillc_bundles BEGIN
    INSERT INTO skillc_history (skill_id, version, event, actor, note)
    VALUES (
        NEW.skill_id, NEW.version, 'released',
        (SELECT actor FROM skillc_author), (SELECT note FROM skillc_author)
    );
END;
CREATE TRIGGER skillc_record_approval AFTER INSERT ON skillc_approvals BEGIN
    INSERT INTO skillc_history (skill_id, version, event, actor, note)
    VALUES (
        NEW.skill_id, NEW.version, 'approved',
        NEW.approved_by, (SELECT note FROM skillc_author)
    );
END;
CREATE TRIGGER skillc_record_switch AFTER UPDATE ON skills
WHEN NEW.active_flag <> OLD.active_flag BEGIN
    INSERT INTO skillc_history (skill_id, version, event, actor, note)
    VALUES (
        NEW.skill_id, NEW.version, iif(NEW.active_flag, 'activated', 'deactivated'),
        (SELECT actor FROM skillc_author), (SELECT note FROM skillc_author)
    );
END;

CREATE TRIGGER skillc_no_delete_of_skills BEFORE DELETE ON skills BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skills are never changed or deleted');
END;
CREATE TRIGGER skillc_no_update_of_bundles BEFORE UPDATE ON skillc_bundles BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_bundles are never changed or deleted');
END;
CREATE TRIGGER skillc_no_delete_of_bundles BEFORE DELETE ON skillc_bundles BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_bundles are never changed or deleted');
END;
CREATE TRIGGER skillc_no_update_of_approvals BEFORE UPDATE ON skillc_approvals BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_approvals are never changed or deleted');
END;
CREATE TRIGGER skillc_no_delete_of_approvals BEFORE DELETE ON skillc_approvals BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_approvals are never changed or deleted');
END;
CREATE TRIGGER skillc_no_update_of_history BEFORE UPDATE ON skillc_history BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_history are never changed or deleted');
END;
CREATE TRIGGER skillc_no_delete_of_history BEFORE DELETE ON skillc_history BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_history are never changed or deleted');
END;

INSERT INTO skillc_format (format) VALUES (1);
