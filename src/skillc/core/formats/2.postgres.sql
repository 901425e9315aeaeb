DO $format_2$
DECLARE
    outer_path text := current_setting('search_path');
    new_tables text[] := ARRAY[
        'skillc_rate_limits', 'skillc_idempotency', 'skillc_log', 'skillc_commits',
        'skillc_signatures', 'skillc_checks', 'skillc_shadow_runs', 'skillc_shadow_results'
    ];
    -- From PostgreSQL 15 on, a view can apply the row-level security of whoever reads it.
    has_invoker boolean := current_setting('server_version_num')::integer >= 150000;
    sealed_at text := to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"');
    gateways name[];
    dependent_views text[];
    statement text;
    batch record;
    head text;
    registry record;
    new_table text;
    grantee text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('skillc'));
    IF EXISTS (SELECT FROM skillc_format WHERE format >= 2) THEN
        RETURN;
    END IF;
    -- New tables get the schema and the owner of the old ones, whoever runs this.
    SELECT relnamespace::regnamespace AS schema, relowner::regrole AS owner INTO registry
    FROM pg_class WHERE oid = 'skillc_format'::regclass;
    PERFORM set_config('search_path', format('%s, pg_temp', registry.schema), true);

    ALTER TABLE skillc_keys
        ADD claims jsonb NOT NULL DEFAULT '{}',
        ADD rate_limit text;
    -- An event that is not about a version has the skill_id '' and the version 0.
    ALTER TABLE skillc_history ADD detail text;

    -- A call has an end. One that writes has a start and actions before that, and one that is
    -- about people has subjects. The JSON is kept as written, since its bytes are hashed.
    CREATE TABLE skillc_log (
        writer text NOT NULL,
        number bigint NOT NULL,
        part text NOT NULL,
        call_id text NOT NULL,
        time timestamptz(3) NOT NULL,
        user_id text,
        skill_id text,
        version integer,
        code_hash text,
        operation text,
        status integer,
        duration_us bigint,
        read_only boolean NOT NULL,
        input json,
        output json,
        error json,
        actions json,
        logged_at timestamptz(3) NOT NULL,
        key_id text,
        client_id text,
        trace_id text,
        traceparent text,
        replay_of text,
        call_count integer,
        parent_call_id text,
        subject text,
        salt text
    );
    -- Each commit lists the hashes of its entries in the log or the history.
    CREATE TABLE skillc_commits (
        writer text NOT NULL,
        number bigint NOT NULL,
        time text NOT NULL,
        previous text NOT NULL,
        anchors text NOT NULL,
        entries text NOT NULL,
        hash text NOT NULL,
        signature text,
        PRIMARY KEY (writer, number)
    );

    LOCK skillc_calls, skillc_history;
    gateways := ARRAY(
        SELECT rolname FROM pg_policy JOIN pg_roles ON pg_roles.oid = ANY (polroles)
        WHERE polrelid = 'skillc_calls'::regclass AND starts_with(polname, 'skillc_gateway_')
            AND has_table_privilege(pg_roles.oid, polrelid, 'INSERT')
    );
    dependent_views := ARRAY(
        SELECT DISTINCT format(
            'CREATE OR REPLACE VIEW %s %s AS %s', pg_class.oid::regclass,
            'WITH (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(pg_class.oid)
        )
        FROM pg_depend JOIN pg_rewrite ON pg_rewrite.oid = objid
        JOIN pg_class ON pg_class.oid = ev_class AND relkind = 'v'
        WHERE classid = 'pg_rewrite'::regclass AND refobjid = 'skillc_calls'::regclass
    );
    ALTER TABLE skillc_calls RENAME TO skillc_old_calls;
    INSERT INTO skillc_log
    SELECT 'format-1', row_number() OVER (ORDER BY time), 'end', call_id, time, user_id, skill_id,
        version, code_hash, operation, status, round(duration_ms * 1000), read_only,
        input::json, output::json, error::json, actions::json, logged_at
    FROM skillc_old_calls;
    ALTER TABLE skillc_log ADD PRIMARY KEY (writer, number);
    CREATE INDEX ON skillc_log (call_id, part);
    CREATE INDEX ON skillc_log (time);
    CREATE INDEX ON skillc_log (logged_at);
    CREATE INDEX ON skillc_log (skill_id, version, time) WHERE read_only;
    CREATE INDEX ON skillc_log (trace_id) WHERE trace_id IS NOT NULL;
    CREATE INDEX ON skillc_log (subject) WHERE subject IS NOT NULL;

    -- One row for each call: its end, or else its start with the latest state of each action.
    CREATE VIEW skillc_calls AS
    SELECT call_id, time, user_id, skill_id, version, code_hash, operation, status,
        duration_us / 1000::float8 AS duration_ms, read_only,
        input::jsonb, output::jsonb, error::jsonb,
        CASE WHEN part = 'end' THEN actions::jsonb ELSE (
            SELECT coalesce(jsonb_agg(value), '[]') FROM (
                SELECT DISTINCT ON (key::integer) value
                FROM skillc_log AS step, json_each(step.actions)
                WHERE step.call_id = entry.call_id AND step.part IN ('start', 'action')
                ORDER BY key::integer, step.writer DESC, step.number DESC
            ) AS latest
        ) END AS actions,
        logged_at, key_id, client_id, trace_id, traceparent, replay_of,
        coalesce(call_count, 1) AS call_count, parent_call_id
    FROM skillc_log AS entry
    WHERE part = 'end' OR part = 'start' AND NOT EXISTS (
        SELECT FROM skillc_log AS later
        WHERE later.call_id = entry.call_id AND later.part IN ('start', 'end') AND (
            later.part = 'end' OR (later.writer, later.number) > (entry.writer, entry.number)
        )
    );
    IF has_invoker THEN
        ALTER VIEW skillc_calls SET (security_invoker = true);
    END IF;
    EXECUTE format('ALTER VIEW skillc_calls OWNER TO %s', registry.owner);

    -- Whoever could read the log still can, under the same policies.
    FOR statement IN
        SELECT unnest(dependent_views)
        UNION ALL
        SELECT format('GRANT SELECT ON skillc_calls, skillc_log TO %I', rolname)
        FROM pg_class, aclexplode(relacl) AS privilege
        JOIN pg_roles ON pg_roles.oid = privilege.grantee
        WHERE pg_class.oid = 'skillc_old_calls'::regclass AND privilege_type = 'SELECT'
            AND rolname <> ALL (gateways) AND (has_invoker OR rolbypassrls)
        UNION ALL
        SELECT format(
            'CREATE POLICY %I ON skillc_log AS %s FOR SELECT TO %s USING (%s)',
            policyname, permissive,
            (SELECT string_agg(quote_ident(name), ', ') FROM unnest(roles) AS name),
            replace(qual, 'skillc_old_calls.', 'skillc_log.')
        )
        FROM pg_policies
        WHERE schemaname = current_schema() AND tablename = 'skillc_old_calls' AND qual IS NOT NULL
            AND cmd IN ('ALL', 'SELECT') AND NOT starts_with(policyname, 'skillc_gateway_')
    LOOP
        EXECUTE statement;
    END LOOP;
    DROP TABLE skillc_old_calls;

    -- Seals what format 1 stored, with the hashes that skillc.registry.chain defines.
    FOR batch IN
        WITH entries AS (
            SELECT writer, number, part, call_id AS name, skill_id, stamp, concat_ws(',',
                to_json(part), to_json(call_id), to_json(stamp),
                coalesce(to_json(user_id), 'null'), coalesce(to_json(skill_id), 'null'),
                coalesce(to_json(version), 'null'), coalesce(to_json(code_hash), 'null'),
                coalesce(to_json(operation), 'null'), coalesce(to_json(status), 'null'),
                coalesce(to_json(duration_us), 'null'), read_only::integer,
                coalesce(to_json(input::text), 'null'), coalesce(to_json(output::text), 'null'),
                coalesce(to_json(error::text), 'null'), coalesce(to_json(actions::text), 'null'),
                to_json(to_char(logged_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'))
            ) AS content
            FROM skillc_log,
                to_char(time AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') AS stamp
            UNION ALL
            SELECT 'history', id, 'event', event, skill_id, stamp, concat_ws(',',
                '"event"', to_json(event), to_json(stamp),
                coalesce(to_json(actor), 'null'), to_json(skill_id),
                coalesce(to_json(note), 'null'), coalesce(to_json(database_role), 'null'), version
            )
            FROM skillc_history,
                to_char(time AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') AS stamp
        ), hashed AS MATERIALIZED (
            SELECT writer, number, json_build_array(
                number, part, name, stamp,
                left(encode(sha256(convert_to(coalesce(skill_id, ''), 'UTF8')), 'hex'), 12),
                encode(sha256(convert_to('[' || content || ']', 'UTF8')), 'hex')
            )::text AS entry
            FROM entries
        )
        SELECT writer, min(number) AS number,
            '[' || string_agg(entry, ',' ORDER BY number) || ']' AS entries,
            row_number() OVER (PARTITION BY writer ORDER BY min(number)) = 1 AS is_first
        FROM hashed GROUP BY writer, number / 1000 ORDER BY 1, 2
    LOOP
        head := CASE WHEN batch.is_first THEN '' ELSE head END;
        INSERT INTO skillc_commits VALUES (
            batch.writer, batch.number, sealed_at, head, '', batch.entries,
            encode(sha256(convert_to(
                concat_ws(E'\n', batch.writer, batch.number, sealed_at, head, '', batch.entries),
                'UTF8'
            )), 'hex')
        ) RETURNING hash INTO head;
    END LOOP;

    CREATE TABLE skillc_signatures (
        skill_id text NOT NULL,
        version integer NOT NULL,
        action text NOT NULL CHECK (action IN ('release', 'approval')),
        signed_by text NOT NULL,
        fingerprint text NOT NULL,
        statement text NOT NULL,
        signature text NOT NULL,
        PRIMARY KEY (skill_id, version, action, signed_by, fingerprint),
        FOREIGN KEY (skill_id, version) REFERENCES skillc_bundles
    );
    -- The reports of `skillc release --check`.
    CREATE TABLE skillc_checks (
        skill_id text NOT NULL,
        version integer NOT NULL,
        report text NOT NULL,
        checked_at timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (skill_id, version),
        FOREIGN KEY (skill_id, version) REFERENCES skillc_bundles
    );

    CREATE FUNCTION skillc_check_withdrawal() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    BEGIN
        IF 'withdrawn' IS DISTINCT FROM (
            SELECT event FROM skillc_history
            WHERE (skill_id, version, actor) = (OLD.skill_id, OLD.version, OLD.approved_by)
                AND event IN ('approved', 'withdrawn')
            ORDER BY id DESC LIMIT 1
        ) THEN
            RAISE 'skillc: approvals are never changed or deleted; run skillc approve --withdraw';
        END IF;
        RETURN OLD;
    END $$;

    CREATE FUNCTION skillc_record_key() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    BEGIN
        IF NEW IS DISTINCT FROM OLD THEN
            INSERT INTO skillc_history (skill_id, version, event, detail)
            SELECT '', 0, CASE
                WHEN TG_OP = 'INSERT' THEN 'key_created'
                WHEN TG_OP = 'DELETE' THEN 'key_deleted'
                WHEN OLD.revoked_at IS NULL AND NEW.revoked_at IS NOT NULL THEN 'key_revoked'
                ELSE 'key_changed'
            END, to_jsonb(coalesce(NEW, OLD)) - 'key_hash';
        END IF;
        RETURN NULL;
    END $$;

    DROP TRIGGER skillc_refuse_change ON skillc_approvals;
    CREATE TRIGGER skillc_refuse_change BEFORE UPDATE OR TRUNCATE ON skillc_approvals
        EXECUTE FUNCTION skillc_refuse_change();
    CREATE TRIGGER skillc_check_withdrawal BEFORE DELETE ON skillc_approvals
        FOR EACH ROW EXECUTE FUNCTION skillc_check_withdrawal();
    CREATE TRIGGER skillc_record AFTER INSERT OR UPDATE OR DELETE ON skillc_keys
        FOR EACH ROW EXECUTE FUNCTION skillc_record_key();
    -- Events then commit in the order of their ids, which is the order that seals them.
    CREATE TRIGGER skillc_take_turn BEFORE INSERT ON skillc_history
        EXECUTE FUNCTION skillc_take_turn();
    CREATE TRIGGER skillc_refuse_change BEFORE UPDATE OR DELETE OR TRUNCATE ON skillc_checks
        EXECUTE FUNCTION skillc_refuse_change();
    FOREACH new_table IN ARRAY ARRAY['skillc_log', 'skillc_commits', 'skillc_signatures'] LOOP
        EXECUTE format(
            'CREATE TRIGGER skillc_refuse_change BEFORE UPDATE OR TRUNCATE ON %I '
            'EXECUTE FUNCTION skillc_refuse_change()', new_table
        );
    END LOOP;
    EXECUTE format('ALTER FUNCTION skillc_check_withdrawal OWNER TO %s', registry.owner);
    EXECUTE format('ALTER FUNCTION skillc_record_key OWNER TO %s', registry.owner);

    -- One row for each call that still counts against a limit, numbered within its bucket.
    CREATE TABLE skillc_rate_limits (
        bucket text NOT NULL,
        number bigint NOT NULL,
        expires_at timestamptz(3) NOT NULL,
        PRIMARY KEY (bucket, number)
    );
    CREATE INDEX ON skillc_rate_limits (expires_at);
    -- One row for each idempotency key in use. The answer is encrypted.
    CREATE TABLE skillc_idempotency (
        key_hash text PRIMARY KEY,
        request_hash text NOT NULL,
        call_id text NOT NULL,
        wrote boolean NOT NULL DEFAULT false,
        running_until timestamptz(3) NOT NULL,
        expires_at timestamptz(3) NOT NULL,
        answer bytea
    );
    CREATE INDEX ON skillc_idempotency (expires_at);

    -- Stopping a shadow run sets its end to the present.
    CREATE TABLE skillc_shadow_runs (
        run_id integer PRIMARY KEY,
        skill_id text NOT NULL,
        version integer NOT NULL,
        live_version integer NOT NULL,
        percent float8 NOT NULL CHECK (percent > 0 AND percent <= 100),
        started_by text NOT NULL,
        started_at timestamptz(3) NOT NULL,
        ends_at timestamptz(3) NOT NULL
    );
    CREATE INDEX ON skillc_shadow_runs (ends_at);
    -- Each gateway keeps its own totals up to date, as JSON.
    CREATE TABLE skillc_shadow_results (
        run_id integer NOT NULL REFERENCES skillc_shadow_runs ON DELETE CASCADE,
        reporter text NOT NULL,
        results text NOT NULL,
        PRIMARY KEY (run_id, reporter)
    );

    CREATE OR REPLACE FUNCTION skillc_grant_gateway(gateway name) RETURNS void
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
            ('skillc_signatures', 'SELECT', 'true'),
            ('skillc_log', 'INSERT', 'writer NOT IN (''history'', ''format-1'')'),
            ('skillc_commits', 'SELECT, INSERT', 'true'),
            ('skillc_gateways', 'SELECT, INSERT, UPDATE, DELETE', 'true'),
            ('skillc_shadow_runs', 'SELECT', 'true'),
            ('skillc_shadow_results', 'SELECT, INSERT, UPDATE', 'true'),
            ('skillc_rate_limits', 'SELECT, INSERT, DELETE', 'true'),
            ('skillc_idempotency', 'SELECT, INSERT, UPDATE, DELETE', 'true')
        ) AS listed (on_table, privileges, visible) LOOP
            EXECUTE format('GRANT %s ON %I TO %I', allowed.privileges, allowed.on_table, gateway);
            EXECUTE format('DROP POLICY IF EXISTS %I ON %I', policy, allowed.on_table);
            EXECUTE format(
                'CREATE POLICY %I ON %I TO %I USING (%s)',
                policy, allowed.on_table, gateway, allowed.visible
            );
        END LOOP;
        -- It reads the heads of the two chains that it signs for, and adds only to the others.
        EXECUTE format(
            'ALTER POLICY %I ON skillc_commits USING (%s) WITH CHECK (NOT %2$s)',
            policy, 'writer IN (''history'', ''format-1'')'
        );
    END $$;

    -- SELECT skillc_grant_console('name') lets a role review and switch, but not release.
    CREATE FUNCTION skillc_grant_console(console name) RETURNS void
    LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
    DECLARE
        allowed record;
        policy name := 'skillc_console_' || console;
    BEGIN
        EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I', current_schema(), console);
        FOR allowed IN SELECT * FROM (VALUES
            ('skills', 'SELECT, UPDATE (active_flag)', 'true'),
            ('skillc_format', 'SELECT', 'false'),
            ('skillc_bundles', 'SELECT', 'false'),
            ('skillc_checks', 'SELECT', 'false'),
            ('skillc_keys', 'SELECT', 'false'),
            ('skillc_log', 'SELECT', 'false'),
            ('skillc_gateways', 'SELECT', 'false'),
            ('skillc_shadow_results', 'SELECT', 'false'),
            ('skillc_shadow_runs', 'SELECT, INSERT, UPDATE (ends_at)', 'true'),
            ('skillc_approvals', 'SELECT, INSERT, DELETE', 'true'),
            ('skillc_signatures', 'SELECT, INSERT, DELETE', 'action = ''approval'''),
            ('skillc_commits', 'SELECT, INSERT', 'writer = ''history'''),
            ('skillc_history', 'SELECT, INSERT (skill_id, version, event, actor, note, detail)',
                'event IN (''signed'', ''withdrawn'', ''shadow_started'', ''shadow_stopped'')')
        ) AS listed (on_table, privileges, writable) LOOP
            EXECUTE format('GRANT %s ON %I TO %I', allowed.privileges, allowed.on_table, console);
            EXECUTE format('DROP POLICY IF EXISTS %I ON %I', policy, allowed.on_table);
            EXECUTE format(
                'CREATE POLICY %I ON %I TO %I USING (true) WITH CHECK (%s)',
                policy, allowed.on_table, console, allowed.writable
            );
        END LOOP;
    END $$;
    EXECUTE format('ALTER FUNCTION skillc_grant_console OWNER TO %s', registry.owner);

    FOREACH new_table IN ARRAY new_tables LOOP
        EXECUTE format(
            'ALTER TABLE %I ENABLE ROW LEVEL SECURITY, OWNER TO %s', new_table, registry.owner
        );
    END LOOP;
    FOR grantee IN
        SELECT 'PUBLIC'
        UNION ALL SELECT rolname FROM pg_roles WHERE rolname IN ('anon', 'authenticated')
    LOOP
        EXECUTE format(
            'REVOKE ALL ON skillc_calls, %s FROM %s', array_to_string(new_tables, ', '), grantee
        );
        EXECUTE format(
            'REVOKE ALL ON FUNCTION skillc_check_withdrawal, skillc_record_key, '
            'skillc_grant_console FROM %s', grantee
        );
    END LOOP;
    -- The roles that were gateways in format 1 stay gateways.
    PERFORM skillc_grant_gateway(gateway) FROM unnest(gateways) AS gateway;

    INSERT INTO skillc_format (format) VALUES (2);
    PERFORM set_config('search_path', outer_path, true);
END $format_2$;
