DO $format_2$
DECLARE
    outer_path text := current_setting('search_path');
    new_tables text[] := ARRAY['skillc_rate_limits', 'skillc_idempotency'];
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
    ALTER TABLE skillc_calls
        ADD key_id text,
        ADD client_id text,
        ADD trace_id text,
        ADD traceparent text,
        ADD replay_of text;
    CREATE INDEX ON skillc_calls (trace_id) WHERE trace_id IS NOT NULL;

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
            ('skillc_calls', 'SELECT, INSERT, UPDATE', 'logged_at > now() - interval ''1 day'''),
            ('skillc_gateways', 'SELECT, INSERT, UPDATE, DELETE', 'true'),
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
    END $$;

    FOREACH new_table IN ARRAY new_tables LOOP
        EXECUTE format(
            'ALTER TABLE %I ENABLE ROW LEVEL SECURITY, OWNER TO %s', new_table, registry.owner
        );
    END LOOP;
    FOR grantee IN
        SELECT 'PUBLIC'
        UNION ALL SELECT rolname FROM pg_roles WHERE rolname IN ('anon', 'authenticated')
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', array_to_string(new_tables, ', '), grantee);
    END LOOP;
    -- The roles that were gateways in format 1 stay gateways.
    FOR grantee IN
        SELECT rolname FROM pg_policy JOIN pg_roles ON pg_roles.oid = ANY (polroles)
        WHERE polrelid = 'skillc_calls'::regclass AND starts_with(polname, 'skillc_gateway_')
            AND has_table_privilege(pg_roles.oid, polrelid, 'INSERT')
    LOOP
        PERFORM skillc_grant_gateway(grantee);
    END LOOP;

    INSERT INTO skillc_format (format) VALUES (2);
    PERFORM set_config('search_path', outer_path, true);
END $format_2$;
