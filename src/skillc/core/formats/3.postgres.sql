DO $format_3$
DECLARE
    outer_path text := current_setting('search_path');
    registry record;
    granted record;
    grantee text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('skillc'));
    IF EXISTS (SELECT FROM skillc_format WHERE format >= 3) THEN
        RETURN;
    END IF;
    -- New objects get the schema and the owner of the old ones, whoever runs this.
    SELECT relnamespace::regnamespace AS schema, relowner::regrole AS owner INTO registry
    FROM pg_class WHERE oid = 'skillc_format'::regclass;
    PERFORM set_config('search_path', format('%s, pg_temp', registry.schema), true);

    CREATE INDEX ON skillc_log (skill_id, time);

    -- How many signed approvals a gateway requires, and why it can serve nothing.
    ALTER TABLE skillc_gateways ADD required_approvals integer, ADD error text;
    -- The versions that gateways could not start. A row outlives its gateway.
    CREATE TABLE skillc_start_failures (
        skill_id text NOT NULL,
        version integer NOT NULL,
        gateway_id text NOT NULL,
        error text NOT NULL,
        PRIMARY KEY (skill_id, version)
    );

    CREATE FUNCTION skillc_check_rejection() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    BEGIN
        IF EXISTS (
            SELECT FROM skillc_history
            WHERE (skill_id, version, event) = (NEW.skill_id, NEW.version, 'rejected')
        ) THEN
            RAISE 'skillc: % version % was rejected; release a new one', NEW.skill_id, NEW.version;
        END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER skillc_check_rejection BEFORE UPDATE ON skills
        FOR EACH ROW WHEN (NEW.active_flag AND NOT OLD.active_flag)
        EXECUTE FUNCTION skillc_check_rejection();

    CREATE OR REPLACE FUNCTION skillc_record() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    BEGIN
        IF TG_TABLE_NAME = 'skillc_approvals' THEN
            IF NOT EXISTS (
                SELECT FROM skillc_bundles
                WHERE (skill_id, version, digest) = (NEW.skill_id, NEW.version, NEW.digest)
            ) THEN
                RAISE 'skillc: the approval is not for the stored bundle';
            END IF;
            INSERT INTO skillc_history (skill_id, version, event, actor, detail)
            VALUES (
                NEW.skill_id, NEW.version, 'approved', NEW.approved_by,
                json_build_object('digest', NEW.digest, 'approved_at', NEW.approved_at)
            );
        ELSE
            INSERT INTO skillc_history (skill_id, version, event)
            VALUES (NEW.skill_id, NEW.version, TG_ARGV[0]);
        END IF;
        RETURN NULL;
    END $$;

    -- A key's events hold half of its hash, so that a replaced hash is found.
    CREATE OR REPLACE FUNCTION skillc_record_key() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    BEGIN
        IF NEW IS DISTINCT FROM OLD THEN
            INSERT INTO skillc_history (skill_id, version, event, detail)
            SELECT '', 0, CASE
                WHEN TG_OP = 'INSERT' THEN 'key_created'
                WHEN TG_OP = 'DELETE' THEN 'key_deleted'
                WHEN OLD.revoked_at IS NULL AND NEW.revoked_at IS NOT NULL THEN 'key_revoked'
                ELSE 'key_changed'
            END, to_jsonb(coalesce(NEW, OLD)) - 'key_hash'
                || jsonb_build_object('hash_prefix', left(coalesce(NEW.key_hash, OLD.key_hash), 32));
        END IF;
        RETURN NULL;
    END $$;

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
            ('skillc_start_failures', 'SELECT, INSERT, UPDATE, DELETE', 'true'),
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
    CREATE OR REPLACE FUNCTION skillc_grant_console(console name) RETURNS void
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
            ('skillc_start_failures', 'SELECT', 'false'),
            ('skillc_shadow_results', 'SELECT', 'false'),
            ('skillc_shadow_runs', 'SELECT, INSERT, UPDATE (ends_at)', 'true'),
            ('skillc_approvals', 'SELECT, INSERT, DELETE', 'true'),
            ('skillc_signatures', 'SELECT, INSERT, DELETE', 'action = ''approval'''),
            ('skillc_commits', 'SELECT, INSERT', 'writer = ''history'''),
            ('skillc_history', 'SELECT, INSERT (skill_id, version, event, actor, note, detail)',
                'event IN (''signed'', ''withdrawn'', ''rejected'', ''sealed'', '
                '''shadow_started'', ''shadow_stopped'')')
        ) AS listed (on_table, privileges, writable) LOOP
            EXECUTE format('GRANT %s ON %I TO %I', allowed.privileges, allowed.on_table, console);
            EXECUTE format('DROP POLICY IF EXISTS %I ON %I', policy, allowed.on_table);
            EXECUTE format(
                'CREATE POLICY %I ON %I TO %I USING (true) WITH CHECK (%s)',
                policy, allowed.on_table, console, allowed.writable
            );
        END LOOP;
    END $$;

    EXECUTE format(
        'ALTER TABLE skillc_start_failures ENABLE ROW LEVEL SECURITY, OWNER TO %s', registry.owner
    );
    EXECUTE format('ALTER FUNCTION skillc_check_rejection OWNER TO %s', registry.owner);
    FOR grantee IN
        SELECT 'PUBLIC'
        UNION ALL SELECT rolname FROM pg_roles WHERE rolname IN ('anon', 'authenticated')
    LOOP
        EXECUTE format('REVOKE ALL ON skillc_start_failures FROM %s', grantee);
        EXECUTE format('REVOKE ALL ON FUNCTION skillc_check_rejection FROM %s', grantee);
    END LOOP;
    -- Gateways and consoles keep their roles, unless their privileges were revoked.
    FOR granted IN
        SELECT rolname, starts_with(polname, 'skillc_gateway_') AS is_gateway
        FROM pg_policy JOIN pg_roles ON pg_roles.oid = ANY (polroles)
        WHERE polrelid = 'skillc_gateways'::regclass AND polname ~ '^skillc_(gateway|console)_'
            AND has_table_privilege(pg_roles.oid, polrelid, 'SELECT')
    LOOP
        IF granted.is_gateway THEN
            PERFORM skillc_grant_gateway(granted.rolname);
        ELSE
            PERFORM skillc_grant_console(granted.rolname);
        END IF;
    END LOOP;

    INSERT INTO skillc_format (format) VALUES (3);
    PERFORM set_config('search_path', outer_path, true);
END $format_3$;
