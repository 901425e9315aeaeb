DO $format_1$
DECLARE
    outer_path text := current_setting('search_path');
    registry_tables text[] := ARRAY[
        'skills', 'skillc_format', 'skillc_bundles', 'skillc_approvals', 'skillc_history',
        'skillc_keys', 'skillc_calls', 'skillc_gateways'
    ];
    each_table text;
    grantee text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('skillc'));
    CREATE TABLE IF NOT EXISTS skillc_format (
        format integer PRIMARY KEY,
        applied_at timestamptz NOT NULL DEFAULT now()
    );
    IF EXISTS (SELECT FROM skillc_format WHERE format >= 1) THEN
        RETURN;
    END IF;
    -- The functions below keep this path, so a caller's own tables cannot stand in for these.
    PERFORM set_config('search_path', format('%I, pg_temp', current_schema()), true);

    -- An existing table with these five columns is adopted, with its rows.
    CREATE TABLE IF NOT EXISTS skills (
        skill_id TEXT,
        version INT,
        schema JSONB,
        code_hash TEXT,
        active_flag BOOLEAN
    );
    IF 5 <> (
        SELECT count(*) FROM pg_attribute
        WHERE attrelid = 'skills'::regclass AND (attname::text, atttypid::regtype::text) IN (
            ('skill_id', 'text'), ('version', 'integer'), ('schema', 'jsonb'),
            ('code_hash', 'text'), ('active_flag', 'boolean')
        )
    ) THEN
        RAISE 'skillc: a table named skills exists without the columns skill_id TEXT, version INT, schema JSONB, code_hash TEXT and active_flag BOOLEAN; rename it, or use another schema';
    END IF;
    IF EXISTS (SELECT FROM skills WHERE active_flag GROUP BY skill_id HAVING count(*) > 1)
        OR EXISTS (SELECT FROM skills GROUP BY skill_id, version HAVING count(*) > 1)
    THEN
        RAISE 'skillc: the table skills holds a version twice, or two active versions of a skill; mend its rows first';
    END IF;
    UPDATE skills SET active_flag = false WHERE active_flag IS NULL;
    ALTER TABLE skills
        ALTER skill_id SET NOT NULL,
        ALTER version SET NOT NULL,
        ALTER schema SET NOT NULL,
        ALTER code_hash SET NOT NULL,
        ALTER active_flag SET NOT NULL,
        ALTER active_flag SET DEFAULT false,
        -- Deferred, because one UPDATE may set the new flag before it clears the old one.
        ADD CONSTRAINT skillc_one_active_version
            EXCLUDE USING btree (skill_id WITH =) WHERE (active_flag)
            DEFERRABLE INITIALLY DEFERRED;
    IF EXISTS (SELECT FROM pg_constraint WHERE conrelid = 'skills'::regclass AND contype = 'p') THEN
        ALTER TABLE skills ADD CONSTRAINT skillc_one_row_a_version UNIQUE (skill_id, version);
    ELSE
        ALTER TABLE skills ADD PRIMARY KEY (skill_id, version);
    END IF;

    CREATE TABLE skillc_bundles (
        skill_id text NOT NULL,
        version integer NOT NULL,
        digest text NOT NULL,
        content bytea NOT NULL,
        PRIMARY KEY (skill_id, version),
        FOREIGN KEY (skill_id, version) REFERENCES skills (skill_id, version)
    );
    CREATE TABLE skillc_approvals (
        skill_id text NOT NULL,
        version integer NOT NULL,
        digest text NOT NULL,
        approved_by text NOT NULL CHECK (btrim(approved_by) <> ''),
        approved_at timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (skill_id, version, digest, approved_by),
        FOREIGN KEY (skill_id, version) REFERENCES skillc_bundles
    );
    CREATE TABLE skillc_history (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        time timestamptz NOT NULL DEFAULT clock_timestamp(),
        skill_id text NOT NULL,
        version integer NOT NULL,
        event text NOT NULL,
        -- skillc's commands set these two. They stay null for a change made in SQL.
        actor text DEFAULT nullif(current_setting('skillc.actor', true), ''),
        note text DEFAULT nullif(current_setting('skillc.note', true), ''),
        database_role text DEFAULT coalesce(nullif(current_setting('role'), 'none'), session_user)
    );
    CREATE INDEX ON skillc_history (skill_id, id);
    CREATE TABLE skillc_keys (
        key_id text PRIMARY KEY,
        key_hash text NOT NULL UNIQUE,
        user_id text NOT NULL,
        scopes jsonb NOT NULL,
        created_at timestamptz NOT NULL DEFAULT now(),
        expires_at timestamptz,
        revoked_at timestamptz
    );
    CREATE TABLE skillc_calls (
        call_id text PRIMARY KEY,
        time timestamptz(3) NOT NULL,
        user_id text,
        skill_id text,
        version integer,
        code_hash text,
        operation text,
        status integer,
        duration_ms double precision,
        read_only boolean NOT NULL,
        input jsonb,
        output jsonb,
        error jsonb,
        actions jsonb,
        logged_at timestamptz(3) NOT NULL DEFAULT now()
    );
    CREATE INDEX ON skillc_calls (time);
    CREATE INDEX ON skillc_calls (logged_at);
    CREATE INDEX ON skillc_calls (skill_id, version, time) WHERE read_only;
    CREATE TABLE skillc_gateways (
        gateway_id text PRIMARY KEY,
        skills jsonb NOT NULL,
        seen_at timestamptz NOT NULL DEFAULT now()
    );
    INSERT INTO skillc_history (skill_id, version, event, note)
    SELECT skill_id, version, 'adopted', CASE WHEN active_flag THEN 'active' END FROM skills;

    CREATE FUNCTION skillc_refuse_change() RETURNS trigger
    LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
    BEGIN
        RAISE 'skillc: rows of % are never changed or deleted', TG_TABLE_NAME;
    END $$;

    -- Changes take turns, so that each sees the flags that the one before it left.
    CREATE FUNCTION skillc_take_turn() RETURNS trigger
    LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
    BEGIN
        PERFORM pg_advisory_xact_lock(hashtext('skillc'));
        RETURN NULL;
    END $$;

    CREATE FUNCTION skillc_check_version() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    BEGIN
        IF TG_OP = 'UPDATE' AND (NEW.skill_id, NEW.version, NEW.schema, NEW.code_hash)
            IS DISTINCT FROM (OLD.skill_id, OLD.version, OLD.schema, OLD.code_hash)
        THEN
            RAISE 'skillc: % version % is released, so only its active_flag can change',
                OLD.skill_id, OLD.version;
        END IF;
        IF NEW.active_flag AND (TG_OP = 'INSERT' OR NOT OLD.active_flag) THEN
            IF NOT EXISTS (
                SELECT FROM skillc_bundles WHERE (skill_id, version) = (NEW.skill_id, NEW.version)
            ) THEN
                RAISE 'skillc: % version % has no bundle; run skillc release',
                    NEW.skill_id, NEW.version;
            END IF;
            IF NOT EXISTS (
                SELECT FROM skillc_bundles JOIN skillc_approvals USING (skill_id, version, digest)
                WHERE (skill_id, version) = (NEW.skill_id, NEW.version)
            ) THEN
                RAISE 'skillc: % version % is not approved; run skillc approve',
                    NEW.skill_id, NEW.version;
            END IF;
        END IF;
        RETURN NEW;
    END $$;

    CREATE FUNCTION skillc_switch() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    DECLARE
        chosen record;
    BEGIN
        FOR chosen IN
            SELECT skill_id FROM new_rows WHERE active_flag GROUP BY skill_id HAVING count(*) > 1
        LOOP
            RAISE 'skillc: only one version of % can be active', chosen.skill_id;
        END LOOP;
        INSERT INTO skillc_history (skill_id, version, event)
        SELECT skill_id, version, 'deactivated'
        FROM old_rows JOIN new_rows USING (skill_id, version)
        WHERE old_rows.active_flag AND NOT new_rows.active_flag;
        FOR chosen IN
            SELECT skill_id, version FROM old_rows JOIN new_rows USING (skill_id, version)
            WHERE new_rows.active_flag AND NOT old_rows.active_flag
        LOOP
            UPDATE skills SET active_flag = false
            WHERE skill_id = chosen.skill_id AND version <> chosen.version AND active_flag;
            INSERT INTO skillc_history (skill_id, version, event)
            VALUES (chosen.skill_id, chosen.version, 'activated');
        END LOOP;
        RETURN NULL;
    END $$;

    CREATE FUNCTION skillc_record() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    BEGIN
        IF TG_TABLE_NAME = 'skillc_approvals' THEN
            IF NOT EXISTS (
                SELECT FROM skillc_bundles
                WHERE (skill_id, version, digest) = (NEW.skill_id, NEW.version, NEW.digest)
            ) THEN
                RAISE 'skillc: the approval is not for the stored bundle';
            END IF;
            INSERT INTO skillc_history (skill_id, version, event, actor)
            VALUES (NEW.skill_id, NEW.version, 'approved', NEW.approved_by);
        ELSE
            INSERT INTO skillc_history (skill_id, version, event)
            VALUES (NEW.skill_id, NEW.version, TG_ARGV[0]);
        END IF;
        RETURN NULL;
    END $$;

    CREATE TRIGGER skillc_take_turn BEFORE INSERT OR UPDATE ON skills
        EXECUTE FUNCTION skillc_take_turn();
    CREATE TRIGGER skillc_check_version BEFORE INSERT OR UPDATE ON skills
        FOR EACH ROW EXECUTE FUNCTION skillc_check_version();
    CREATE TRIGGER skillc_switch AFTER UPDATE ON skills
        REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows EXECUTE FUNCTION skillc_switch();
    CREATE TRIGGER skillc_refuse_change BEFORE DELETE OR TRUNCATE ON skills
        EXECUTE FUNCTION skillc_refuse_change();
    CREATE TRIGGER skillc_record AFTER INSERT ON skills
        FOR EACH ROW EXECUTE FUNCTION skillc_record('registered');
    CREATE TRIGGER skillc_record AFTER INSERT ON skillc_bundles
        FOR EACH ROW EXECUTE FUNCTION skillc_record('released');
    CREATE TRIGGER skillc_record AFTER INSERT ON skillc_approvals
        FOR EACH ROW EXECUTE FUNCTION skillc_record();
    FOREACH each_table IN ARRAY ARRAY['skillc_bundles', 'skillc_approvals', 'skillc_history'] LOOP
        EXECUTE format(
            'CREATE TRIGGER skillc_refuse_change BEFORE UPDATE OR DELETE OR TRUNCATE ON %I '
            'EXECUTE FUNCTION skillc_refuse_change()', each_table
        );
    END LOOP;

    -- SELECT skillc_grant_gateway('name') gives a role all that a gateway needs, and no more.
    CREATE FUNCTION skillc_grant_gateway(gateway name) RETURNS void
    LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
    DECLARE
        allowed record;
        policy name := 'skillc_gateway_' || gateway;
    BEGIN
        EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I', current_schema(), gateway);
        FOR allowed IN SELECT * FROM (VALUES
            ('skills', 'SELECT', 'true'),
            ('skillc_format', 'SELECT', 'true'),
            ('skillc_bundles', 'SELECT', 'true'),
            ('skillc_approvals', 'SELECT', 'true'),
            ('skillc_keys', 'SELECT', 'true'),
            ('skillc_calls', 'SELECT, INSERT, UPDATE', 'logged_at > now() - interval ''1 day'''),
            ('skillc_gateways', 'SELECT, INSERT, UPDATE, DELETE', 'true')
        ) AS listed (on_table, privileges, visible) LOOP
            EXECUTE format('GRANT %s ON %I TO %I', allowed.privileges, allowed.on_table, gateway);
            EXECUTE format('DROP POLICY IF EXISTS %I ON %I', policy, allowed.on_table);
            EXECUTE format(
                'CREATE POLICY %I ON %I TO %I USING (%s)',
                policy, allowed.on_table, gateway, allowed.visible
            );
        END LOOP;
    END $$;

    FOREACH each_table IN ARRAY registry_tables LOOP
        EXECUTE format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY', each_table);
    END LOOP;
    FOR grantee IN
        SELECT 'PUBLIC'
        UNION ALL SELECT rolname FROM pg_roles WHERE rolname IN ('anon', 'authenticated')
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', array_to_string(registry_tables, ', '), grantee);
        EXECUTE format('REVOKE ALL ON SEQUENCE skillc_history_id_seq FROM %s', grantee);
        EXECUTE format(
            'REVOKE ALL ON FUNCTION skillc_refuse_change, skillc_take_turn, skillc_check_version, '
            'skillc_switch, skillc_record, skillc_grant_gateway FROM %s', grantee
        );
    END LOOP;

    INSERT INTO skillc_format (format) VALUES (1);
    PERFORM set_config('search_path', outer_path, true);
END $format_1$;
