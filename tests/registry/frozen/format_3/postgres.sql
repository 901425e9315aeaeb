SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.skillc_check_rejection() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
    BEGIN
        IF EXISTS (
            SELECT FROM skillc_history
            WHERE (skill_id, version, event) = (NEW.skill_id, NEW.version, 'rejected')
        ) THEN
            RAISE 'skillc: % version % was rejected; release a new one', NEW.skill_id, NEW.version;
        END IF;
        RETURN NEW;
    END $$;
CREATE FUNCTION public.skillc_check_version() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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
CREATE FUNCTION public.skillc_check_withdrawal() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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
CREATE FUNCTION public.skillc_grant_console(console name) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $$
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
CREATE FUNCTION public.skillc_grant_gateway(gateway name) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $_$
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
    END $_$;
CREATE FUNCTION public.skillc_record() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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
CREATE FUNCTION public.skillc_record_key() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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
CREATE FUNCTION public.skillc_refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $$
    BEGIN
        RAISE 'skillc: rows of % are never changed or deleted', TG_TABLE_NAME;
    END $$;
CREATE FUNCTION public.skillc_switch() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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
CREATE FUNCTION public.skillc_take_turn() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $$
    BEGIN
        PERFORM pg_advisory_xact_lock(hashtext('skillc'));
        RETURN NULL;
    END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.skillc_approvals (
    skill_id text NOT NULL,
    version integer NOT NULL,
    digest text NOT NULL,
    approved_by text NOT NULL,
    approved_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT skillc_approvals_approved_by_check CHECK ((btrim(approved_by) <> ''::text))
);
CREATE TABLE public.skillc_bundles (
    skill_id text NOT NULL,
    version integer NOT NULL,
    digest text NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.skillc_log (
    writer text NOT NULL,
    number bigint NOT NULL,
    part text NOT NULL,
    call_id text NOT NULL,
    "time" timestamp(3) with time zone NOT NULL,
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
    logged_at timestamp(3) with time zone NOT NULL,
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
CREATE VIEW public.skillc_calls WITH (security_invoker='true') AS
 SELECT entry.call_id,
    entry."time",
    entry.user_id,
    entry.skill_id,
    entry.version,
    entry.code_hash,
    entry.operation,
    entry.status,
    ((entry.duration_us)::double precision / (1000)::double precision) AS duration_ms,
    entry.read_only,
    (entry.input)::jsonb AS input,
    (entry.output)::jsonb AS output,
    (entry.error)::jsonb AS error,
        CASE
            WHEN (entry.part = 'end'::text) THEN (entry.actions)::jsonb
            ELSE ( SELECT COALESCE(jsonb_agg(latest.value), '[]'::jsonb) AS "coalesce"
               FROM ( SELECT DISTINCT ON ((json_each.key)::integer) json_each.value
                       FROM public.skillc_log step,
                        LATERAL json_each(step.actions) json_each(key, value)
                      WHERE ((step.call_id = entry.call_id) AND (step.part = ANY (ARRAY['start'::text, 'action'::text])))
                      ORDER BY (json_each.key)::integer, step.writer DESC, step.number DESC) latest)
        END AS actions,
    entry.logged_at,
    entry.key_id,
    entry.client_id,
    entry.trace_id,
    entry.traceparent,
    entry.replay_of,
    COALESCE(entry.call_count, 1) AS call_count,
    entry.parent_call_id
   FROM public.skillc_log entry
  WHERE ((entry.part = 'end'::text) OR ((entry.part = 'start'::text) AND (NOT (EXISTS ( SELECT
           FROM public.skillc_log later
          WHERE ((later.call_id = entry.call_id) AND (later.part = ANY (ARRAY['start'::text, 'end'::text])) AND ((later.part = 'end'::text) OR (ROW(later.writer, later.number) > ROW(entry.writer, entry.number)))))))));
CREATE TABLE public.skillc_checks (
    skill_id text NOT NULL,
    version integer NOT NULL,
    report text NOT NULL,
    checked_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.skillc_commits (
    writer text NOT NULL,
    number bigint NOT NULL,
    "time" text NOT NULL,
    previous text NOT NULL,
    anchors text NOT NULL,
    entries text NOT NULL,
    hash text NOT NULL,
    signature text
);
CREATE TABLE public.skillc_format (
    format integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.skillc_gateways (
    gateway_id text NOT NULL,
    skills jsonb NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL,
    required_approvals integer,
    error text
);
CREATE TABLE public.skillc_history (
    id bigint NOT NULL,
    "time" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    skill_id text NOT NULL,
    version integer NOT NULL,
    event text NOT NULL,
    actor text DEFAULT NULLIF(current_setting('skillc.actor'::text, true), ''::text),
    note text DEFAULT NULLIF(current_setting('skillc.note'::text, true), ''::text),
    database_role text DEFAULT COALESCE(NULLIF(current_setting('role'::text), 'none'::text), (SESSION_USER)::text),
    detail text
);
ALTER TABLE public.skillc_history ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.skillc_history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.skillc_idempotency (
    key_hash text NOT NULL,
    request_hash text NOT NULL,
    call_id text NOT NULL,
    wrote boolean DEFAULT false NOT NULL,
    running_until timestamp(3) with time zone NOT NULL,
    expires_at timestamp(3) with time zone NOT NULL,
    answer bytea
);
CREATE TABLE public.skillc_keys (
    key_id text NOT NULL,
    key_hash text NOT NULL,
    user_id text NOT NULL,
    scopes jsonb NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone,
    claims jsonb DEFAULT '{}'::jsonb NOT NULL,
    rate_limit text
);
CREATE TABLE public.skillc_rate_limits (
    bucket text NOT NULL,
    number bigint NOT NULL,
    expires_at timestamp(3) with time zone NOT NULL
);
CREATE TABLE public.skillc_shadow_results (
    run_id integer NOT NULL,
    reporter text NOT NULL,
    results text NOT NULL
);
CREATE TABLE public.skillc_shadow_runs (
    run_id integer NOT NULL,
    skill_id text NOT NULL,
    version integer NOT NULL,
    live_version integer NOT NULL,
    percent double precision NOT NULL,
    started_by text NOT NULL,
    started_at timestamp(3) with time zone NOT NULL,
    ends_at timestamp(3) with time zone NOT NULL,
    CONSTRAINT skillc_shadow_runs_percent_check CHECK (((percent > (0)::double precision) AND (percent <= (100)::double precision)))
);
CREATE TABLE public.skillc_signatures (
    skill_id text NOT NULL,
    version integer NOT NULL,
    action text NOT NULL,
    signed_by text NOT NULL,
    fingerprint text NOT NULL,
    statement text NOT NULL,
    signature text NOT NULL,
    CONSTRAINT skillc_signatures_action_check CHECK ((action = ANY (ARRAY['release'::text, 'approval'::text])))
);
CREATE TABLE public.skillc_start_failures (
    skill_id text NOT NULL,
    version integer NOT NULL,
    gateway_id text NOT NULL,
    error text NOT NULL
);
CREATE TABLE public.skills (
    skill_id text NOT NULL,
    version integer NOT NULL,
    schema jsonb NOT NULL,
    code_hash text NOT NULL,
    active_flag boolean DEFAULT false NOT NULL
);
INSERT INTO public.skillc_approvals VALUES ('create_invoice', 2, 'ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd', 'reviewer', '2026-12-31 23:36:19.672016+00');
INSERT INTO public.skillc_bundles VALUES ('create_invoice', 2, 'ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd', '\x<bundle>');
INSERT INTO public.skillc_commits VALUES ('history', 1, '2026-12-31T23:36:19.641Z', '', '', '[[1,"event","registered","2026-12-31T23:36:19.613Z","0fc981412c3d","47e004447e33dc4221e732f30113bb076bf69354a79c618ac3b8f522278fa37c"],[2,"event","released","2026-12-31T23:36:19.630Z","0fc981412c3d","8e0f37a1b75b9b51ff26c47514858867cbea5048171290fcf2868ed644cbd7e2"],[3,"event","sealed","2026-12-31T23:36:19.637Z","0fc981412c3d","91e57fc4a4d38ce0edefe5e68a7e4939c0061dbf48cf5c6eeee2b829f7476f38"]]', 'de8af18803a8c3166c28a69103075e9924db66b99465fdfaa8e80798767ca276', NULL);
INSERT INTO public.skillc_commits VALUES ('history', 4, '2026-12-31T23:36:19.665Z', 'de8af18803a8c3166c28a69103075e9924db66b99465fdfaa8e80798767ca276', '', '[[4,"event","signed","2026-12-31T23:36:19.661Z","0fc981412c3d","fc3f3a4a62eb20440795ab41cc403aeecc6638ed759bed660666243e7a8a46bc"]]', '32e959d0a66f00bf506796515953b0f89dfaf43e76856894b3c3eece80910dc8', NULL);
INSERT INTO public.skillc_commits VALUES ('history', 5, '2026-12-31T23:36:19.700Z', '32e959d0a66f00bf506796515953b0f89dfaf43e76856894b3c3eece80910dc8', '', '[[5,"event","approved","2026-12-31T23:36:19.682Z","0fc981412c3d","8278bf3327140081c2a3119f4128edd95a794c893ab8a7352f816b2717968056"],[6,"event","signed","2026-12-31T23:36:19.690Z","0fc981412c3d","699c007b0799287dd2f097f1dfaaf9afa3da78dae99f024c18f70e0941ac6808"]]', '53573b272607121b45480752444b459e04195a078b3fdf7c7a70a0effd178ae4', NULL);
INSERT INTO public.skillc_commits VALUES ('history', 7, '2026-12-31T23:36:19.761Z', '53573b272607121b45480752444b459e04195a078b3fdf7c7a70a0effd178ae4', '', '[[7,"event","activated","2026-12-31T23:36:19.751Z","0fc981412c3d","81f56844e0304b763c2fdac0194f1b5736e4029922ec1b450add556d53c5fcdb"]]', 'a2074b6c65dfa6a8135defc68181e06ec64bfea97d23f9f52b70496406b99d70', NULL);
INSERT INTO public.skillc_commits VALUES ('history', 8, '2026-12-31T23:36:19.778Z', 'a2074b6c65dfa6a8135defc68181e06ec64bfea97d23f9f52b70496406b99d70', '', '[[8,"event","key_created","2026-12-31T23:36:19.773Z","e3b0c44298fc","04dd92a79d22ac777289daa880c92bcfa0cf41ae5d3e2e91960dc63f2856720c"]]', '6554781caba9f94fde4bca6c306b6ba4e489347308f03ba8b7cdb5cbb77f2364', NULL);
INSERT INTO public.skillc_commits VALUES ('history', 9, '2026-12-31T23:36:19.811Z', '6554781caba9f94fde4bca6c306b6ba4e489347308f03ba8b7cdb5cbb77f2364', '', '[[9,"event","registered","2026-12-31T23:36:19.778Z","0fc981412c3d","4ab3e56e25742a70605e595bfba9c8f91a56722a2565c6637fbda3c1da318d03"],[10,"event","rejected","2026-12-31T23:36:19.807Z","0fc981412c3d","ea9beb760ac58f21bf658132ed19cc8d6816e8b846bcec6bc1474e364c2de572"],[11,"event","sealed","2026-12-31T23:36:19.811Z","0fc981412c3d","a1359951dd08aec0e20fad76756ce5b6b27bf7f4f9568d5edbb89bf3c8ce13dd"]]', 'd65bf1941c3cea6e37a07be16c35fe8d6cf1267c2fce7c3ae568f6b15977f41a', NULL);
INSERT INTO public.skillc_commits VALUES ('18f67ada75dca22968de8f7d', 1, '2026-12-31T23:36:19.884Z', '', '{"history":{"number":9,"hash":"d65bf1941c3cea6e37a07be16c35fe8d6cf1267c2fce7c3ae568f6b15977f41a"},"format-1":null}', '[[1,"start","frozen-call","2026-12-31T23:36:19.812Z","0fc981412c3d","322337b28963ba82ee94104819797583dd53697c4b3f49e1d5e2922b7a5d8029"],[2,"subject","frozen-call","2026-12-31T23:36:19.812Z","0fc981412c3d","7ea94bf44a5d2f03e4ca32831b39b440d17450a529085610553ddeaddf97818a"]]', '3f1774472b3e9b98c3971d9b0ef1c9fb487c8a86904fdfd21f56d139c2af46d8', '-----BEGIN SSH SIGNATURE-----
U1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAg59KdM6qvsfnEPWKj+scvhM0m6Qj8Zy39vaEx9sg8PioAAAAKc2tpbGxjLWxvZwAAAAAAAAAGc2hhNTEyAAAAUwAAAAtzc2gtZWQyNTUxOQAAAEBn+v7sOv0mf8XbSnjPbGvz4AMOiaxCBTl/o+ZPwk86O9QotlJ9skPII835snXezWvMXcHWwCcBzCjrjGDuwHMO
-----END SSH SIGNATURE-----
');
INSERT INTO public.skillc_commits VALUES ('18f67ada75dca22968de8f7d', 3, '2026-12-31T23:36:19.887Z', 'adce843e62f8ead96373c4c278ed04b88734e5f0da0d33d02c87e2786ac7d362', '', '[[3,"end","frozen-call","2026-12-31T23:36:19.812Z","0fc981412c3d","2457ea47e12090269ab8b20263ec2be233dab5c38e921f8bc44534ad281b198a"]]', 'd9e1e041b56fbbef9fd7dba02c61ba7b12b85628e6e7dbc394fa5a85dd62aa24', '-----BEGIN SSH SIGNATURE-----
U1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAg59KdM6qvsfnEPWKj+scvhM0m6Qj8Zy39vaEx9sg8PioAAAAKc2tpbGxjLWxvZwAAAAAAAAAGc2hhNTEyAAAAUwAAAAtzc2gtZWQyNTUxOQAAAEBPYN8MGWx9V/ZJwy030gdlZXG3dBPYUd8S2xckCgjCBR8Fv4FT/RViLXvpEcEG75t0I7Lo3Rv80QOPl0pIYycB
-----END SSH SIGNATURE-----
');
INSERT INTO public.skillc_format VALUES (1, '2026-12-31 23:36:19.408197+00');
INSERT INTO public.skillc_format VALUES (2, '2026-12-31 23:36:19.408197+00');
INSERT INTO public.skillc_format VALUES (3, '2026-12-31 23:36:19.408197+00');
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-31 23:36:19.613903+00', 'create_invoice', 2, 'registered', 'releaser', NULL, 'postgres', NULL);
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-31 23:36:19.630578+00', 'create_invoice', 2, 'released', 'releaser', NULL, 'postgres', NULL);
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (3, '2026-12-31 23:36:19.637497+00', 'create_invoice', 2, 'sealed', 'skillc', NULL, 'postgres', '{"row":{"code_hash":"bb25e2d016d8fd0044848c1209616be9e4f7c4eb5770010e5cc9b5052ddb278c","schema":"184098e07f47a5b3d061568bc8f6fb4cb8b0f7f37ea73b014e59f2d6f1641aa0"},"bundle":{"digest":"ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd"},"approvals":{}}');
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (4, '2026-12-31 23:36:19.661223+00', 'create_invoice', 2, 'signed', 'releaser', NULL, 'postgres', '{"action":"release","key":"SHA256:YeeF9Lri5YKeIyTs3Y2djGFz4avZwbQEwCUFdQT6jD4","digest":"ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd","signature":"9c660e371b5c2c4839c374938977026b4122f8458ea3d7ba723673145b542540"}');
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (5, '2026-12-31 23:36:19.682034+00', 'create_invoice', 2, 'approved', 'reviewer', NULL, 'postgres', '{"digest" : "ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd", "approved_at" : "2026-12-31T23:36:19.672016+00:00"}');
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (6, '2026-12-31 23:36:19.690186+00', 'create_invoice', 2, 'signed', 'reviewer', NULL, 'postgres', '{"action":"approval","key":"SHA256:h0HqRikketG53eUKLGf4V+fFlWj5+iD5M3I7+g2F8P4","digest":"ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd","signature":"bd509faf290c5b21d4746502fa8c6e57f0183fc45ac599ccaf8cb2fde31e9989"}');
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (7, '2026-12-31 23:36:19.75138+00', 'create_invoice', 2, 'activated', 'operator', NULL, 'postgres', NULL);
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (8, '2026-12-31 23:36:19.77384+00', '', 0, 'key_created', NULL, NULL, 'postgres', '{"claims": {}, "key_id": "000000000000", "scopes": ["create_invoice", "skillc:review"], "user_id": "agent", "created_at": "2026-12-31T23:36:19.762371+00:00", "expires_at": null, "rate_limit": null, "revoked_at": null, "hash_prefix": "61f40f919aa673a9b53ef42030dd38c6"}');
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (9, '2026-12-31 23:36:19.778832+00', 'create_invoice', 99, 'registered', NULL, NULL, 'postgres', NULL);
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (10, '2026-12-31 23:36:19.807965+00', 'create_invoice', 99, 'rejected', 'reviewer', 'unfinished', 'postgres', '{}');
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (11, '2026-12-31 23:36:19.811007+00', 'create_invoice', 99, 'sealed', 'skillc', NULL, 'postgres', '{"row":{"code_hash":"3f870c59cacd115974b34903be8ce8803f6911724fa0b372cb8319f3ec9b44cf","schema":"44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"},"bundle":{},"approvals":{}}');
INSERT INTO public.skillc_keys VALUES ('000000000000', '61f40f919aa673a9b53ef42030dd38c6e810a77723a98170725a3fc7f7a532ec', 'agent', '["create_invoice", "skillc:review"]', '2026-12-31 23:36:19.762371+00', NULL, NULL, '{}', NULL);
INSERT INTO public.skillc_log VALUES ('18f67ada75dca22968de8f7d', 1, 'start', 'frozen-call', '2026-12-31 23:36:19.812+00', 'agent', 'create_invoice', 2, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, '{"0":{"kind":"query","name":"add_invoice","writes":true,"input":null,"outcome":"ok","output":null,"duration_ms":null,"simulated":false,"start_ms":null}}', '2026-12-31 23:36:19.883+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.skillc_log VALUES ('18f67ada75dca22968de8f7d', 2, 'subject', 'frozen-call', '2026-12-31 23:36:19.812+00', 'agent', 'create_invoice', 2, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, '2026-12-31 23:36:19.883+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '8fc56843e51aec8d9a1ebef2bac68efcc6b7dcec8c7cb00619a66c03fdb59986', '2b66871b013e6f88afec0f2a49161273');
INSERT INTO public.skillc_log VALUES ('18f67ada75dca22968de8f7d', 3, 'end', 'frozen-call', '2026-12-31 23:36:19.812+00', 'agent', 'create_invoice', 2, NULL, NULL, 201, NULL, false, NULL, NULL, NULL, '[{"kind":"query","name":"add_invoice","writes":true,"input":null,"outcome":"ok","output":null,"duration_ms":null,"simulated":false,"start_ms":null}]', '2026-12-31 23:36:19.886+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.skillc_signatures VALUES ('create_invoice', 2, 'release', 'releaser', 'SHA256:YeeF9Lri5YKeIyTs3Y2djGFz4avZwbQEwCUFdQT6jD4', '{"action":"release","skill":"create_invoice","version":2,"digest":"ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd","person":"releaser","time":"2026-12-31T23:36:19Z"}', '-----BEGIN SSH SIGNATURE-----
U1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAgZeTMEcdj7icVlmthJE3svLGggetfG85uQI0ENyCpHAUAAAAOc2tpbGxjLXJlbGVhc2UAAAAAAAAABnNoYTUxMgAAAFMAAAALc3NoLWVkMjU1MTkAAABAoCjdo22Jc+mv96KarHPTAtnjoJCvUW/SxpbS+qcwo7JaJ3Di7ByEquYACLSJ/VYwfar8LIqIangY2q/SVCueDQ==
-----END SSH SIGNATURE-----
');
INSERT INTO public.skillc_signatures VALUES ('create_invoice', 2, 'approval', 'reviewer', 'SHA256:h0HqRikketG53eUKLGf4V+fFlWj5+iD5M3I7+g2F8P4', '{"action":"approval","skill":"create_invoice","version":2,"digest":"ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd","person":"reviewer","time":"2026-12-31T23:36:19Z"}', '-----BEGIN SSH SIGNATURE-----
U1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAgrpMlyE3E4f3cqkotvezOig5Bruell0DMaXIrNy0FhwcAAAAPc2tpbGxjLWFwcHJvdmFsAAAAAAAAAAZzaGE1MTIAAABTAAAAC3NzaC1lZDI1NTE5AAAAQGvZYfmVET72JIA1P3qVfB6I/YSbwDQVp65bYGTJzaRyK+Y0NMldFra+QhDxXIVVB+RSFMIKPDf6gZmb1USbsA8=
-----END SSH SIGNATURE-----
');
INSERT INTO public.skillc_start_failures VALUES ('create_invoice', 99, 'stopped', 'no bundle');
INSERT INTO public.skills VALUES ('create_invoice', 2, '{"info": {"title": "Create invoice", "version": "1.0.0", "description": "Issues invoices in euros to business customers in Germany, Austria and Switzerland, and hands them to the billing service. The skill computes VAT and totals; callers give only net prices."}, "paths": {"/invoices": {"post": {"summary": "Create an invoice", "security": [{"skillcBearer": ["create_invoice"]}], "responses": {"201": {"links": {"read": {"parameters": {"invoice_id": "$response.body#/invoice_id"}, "operationId": "getInvoice"}, "retry": {"parameters": {"invoice_id": "$response.body#/invoice_id"}, "operationId": "retryBilling"}}, "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Invoice"}}}, "description": "The invoice is stored. A retry with the same key gives the same invoice."}, "400": {"$ref": "#/components/responses/Skillc400"}, "401": {"$ref": "#/components/responses/Skillc401"}, "403": {"$ref": "#/components/responses/Skillc403"}, "404": {"$ref": "#/components/responses/Skillc404"}, "409": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}}, "description": "The Idempotency-Key was already used for a different invoice."}, "413": {"$ref": "#/components/responses/Skillc413"}, "415": {"$ref": "#/components/responses/Skillc415"}, "422": {"$ref": "#/components/responses/Skillc422"}, "429": {"$ref": "#/components/responses/Skillc429"}, "500": {"$ref": "#/components/responses/Skillc500"}, "501": {"$ref": "#/components/responses/Skillc501"}, "502": {"$ref": "#/components/responses/Skillc502"}, "503": {"$ref": "#/components/responses/Skillc503"}, "504": {"$ref": "#/components/responses/Skillc504"}}, "x-effects": ["find_by_key", "next_number", "add_invoice", "add_line", "find_invoice", "list_lines", "billing.sendInvoice", "settle_invoice"], "x-timeout": 15, "parameters": [{"in": "header", "name": "Idempotency-Key", "schema": {"type": "string", "pattern": "^[A-Za-z0-9._:-]+$", "maxLength": 128, "minLength": 1}, "example": "order-2026-0815", "description": "A new unique text for each invoice, such as a UUID, and the same one for each retry."}], "description": "Issues a new invoice to a business customer and has it charged. Give net prices in euros; the number, VAT and totals are computed. Send an Idempotency-Key so that repeating the call cannot invoice the customer twice.", "operationId": "createInvoice", "requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/NewInvoice"}, "example": {"lines": [{"quantity": 3, "vat_rate": 19, "unit_price": 120.5, "description": "Wartung der Förderanlage"}, {"quantity": 1, "vat_rate": 7, "unit_price": 39.9, "description": "Betriebshandbuch"}], "customer": {"name": "Muster Maschinenbau GmbH", "email": "buchhaltung@muster.example", "vat_id": "DE123456789", "address": {"city": "Stuttgart", "street": "Königstraße 12", "country": "DE", "postal_code": "70173"}}, "order_reference": "B-4711"}}}, "required": true}}}, "/invoices/{invoice_id}": {"get": {"summary": "Read an invoice", "security": [{"skillcBearer": ["create_invoice"]}], "responses": {"200": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Invoice"}}}, "description": "The invoice."}, "400": {"$ref": "#/components/responses/Skillc400"}, "401": {"$ref": "#/components/responses/Skillc401"}, "403": {"$ref": "#/components/responses/Skillc403"}, "404": {"$ref": "#/components/responses/NoSuchInvoiceOrSkillc"}, "422": {"$ref": "#/components/responses/Skillc422"}, "429": {"$ref": "#/components/responses/Skillc429"}, "500": {"$ref": "#/components/responses/Skillc500"}, "501": {"$ref": "#/components/responses/Skillc501"}, "502": {"$ref": "#/components/responses/Skillc502"}, "503": {"$ref": "#/components/responses/Skillc503"}, "504": {"$ref": "#/components/responses/Skillc504"}}, "x-effects": ["find_invoice", "list_lines"], "description": "Returns an invoice that this user created, with its totals and billing status.", "operationId": "getInvoice"}, "parameters": [{"$ref": "#/components/parameters/InvoiceId"}]}, "/invoices/{invoice_id}/billing": {"post": {"summary": "Complete a pending invoice", "security": [{"skillcBearer": ["create_invoice"]}], "responses": {"200": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Invoice"}}}, "description": "The invoice, with its billing status after this attempt."}, "400": {"$ref": "#/components/responses/Skillc400"}, "401": {"$ref": "#/components/responses/Skillc401"}, "403": {"$ref": "#/components/responses/Skillc403"}, "404": {"$ref": "#/components/responses/NoSuchInvoiceOrSkillc"}, "422": {"$ref": "#/components/responses/Skillc422"}, "429": {"$ref": "#/components/responses/Skillc429"}, "500": {"$ref": "#/components/responses/Skillc500"}, "501": {"$ref": "#/components/responses/Skillc501"}, "502": {"$ref": "#/components/responses/Skillc502"}, "503": {"$ref": "#/components/responses/Skillc503"}, "504": {"$ref": "#/components/responses/Skillc504"}}, "x-effects": ["find_invoice", "list_lines", "billing.sendInvoice", "settle_invoice"], "x-timeout": 15, "description": "Hands an invoice whose api_status is pending to the billing service again. It is safe to repeat: an invoice is never charged twice, and any other invoice is returned unchanged.", "operationId": "retryBilling"}, "parameters": [{"$ref": "#/components/parameters/InvoiceId"}]}}, "openapi": "3.1.0", "servers": [{"url": "/skills/create_invoice"}], "x-skill": {"id": "create_invoice", "types": "rich", "strict": true, "purpose": "Invoicing business customers, and collecting their payments.", "version": 2, "database": {"ddl": "CREATE TABLE invoice_numbers (\n    issue_year  INTEGER NOT NULL PRIMARY KEY,\n    last_number INTEGER NOT NULL\n);\n\nCREATE TABLE invoices (\n    invoice_id      TEXT NOT NULL PRIMARY KEY,\n    user_id         TEXT NOT NULL,\n    idempotency_key TEXT,\n    request_digest  TEXT NOT NULL,\n    invoice_number  TEXT NOT NULL UNIQUE,\n    -- JSON: the customer as invoiced, which later changes of address must not alter.\n    customer        TEXT NOT NULL,\n    order_reference TEXT,\n    issue_date      DATE NOT NULL,\n    service_date    DATE NOT NULL,\n    due_date        DATE NOT NULL,\n    gross_cents     BIGINT NOT NULL CHECK (gross_cents >= 0),\n    api_status      TEXT NOT NULL CHECK (api_status IN (''pending'', ''accepted'', ''rejected'')),\n    charge_id       TEXT,\n    UNIQUE (user_id, idempotency_key)\n);\n\nCREATE TABLE invoice_lines (\n    invoice_id       TEXT NOT NULL REFERENCES invoices (invoice_id),\n    line_number      INTEGER NOT NULL,\n    description      TEXT NOT NULL,\n    quantity         INTEGER NOT NULL CHECK (quantity > 0),\n    unit_price_cents BIGINT NOT NULL CHECK (unit_price_cents >= 0),\n    vat_rate         INTEGER NOT NULL,\n    PRIMARY KEY (invoice_id, line_number)\n);\n", "schema": "schema.sql", "columns": {"invoices.user_id": {"x-from": "user_id"}, "invoices.customer": {"$ref": "#/components/schemas/Customer"}, "invoices.charge_id": {"x-pii": false}, "invoices.api_status": {"$ref": "#/components/schemas/ApiStatus"}, "invoices.invoice_id": {"$ref": "#/components/schemas/InvoiceId"}, "invoice_lines.vat_rate": {"$ref": "#/components/schemas/VatRate"}, "invoices.invoice_number": {"$ref": "#/components/schemas/InvoiceNumber"}, "invoice_lines.line_number": {"x-pii": false}, "invoice_numbers.issue_year": {"x-pii": false}, "invoice_numbers.last_number": {"x-pii": false}}, "dialect": "portable", "queries": {"add_line": {"sql": "INSERT INTO invoice_lines (invoice_id, line_number, description, quantity,\n  unit_price_cents, vat_rate)\nVALUES (\n  (SELECT invoice_id FROM invoices WHERE invoice_id = :invoice_id AND user_id = :user_id),\n  :line_number, :description, :quantity, :unit_price_cents, :vat_rate)", "params": {"user_id": {"type": "string", "x-from": "user_id", "x-skillc-added": true}, "quantity": {"type": "integer", "format": "int32", "x-skillc-added": true}, "vat_rate": {"$ref": "#/components/schemas/VatRate", "x-skillc-added": true}, "invoice_id": {"$ref": "#/components/schemas/InvoiceId", "x-pii": false, "x-skillc-added": true}, "description": {"type": "string", "x-skillc-added": true}, "line_number": {"type": "integer", "x-pii": false, "format": "int32", "x-skillc-added": true}, "unit_price_cents": {"type": "integer", "format": "int64", "x-skillc-added": true}}, "writes": true, "description": "Another user''s invoice gives a null invoice_id, which the table refuses."}, "list_lines": {"sql": "SELECT description, quantity, unit_price_cents, vat_rate FROM invoice_lines JOIN invoices USING (invoice_id) WHERE invoice_id = :invoice_id AND user_id = :user_id ORDER BY line_number", "rows": "many", "params": {"user_id": {"type": "string", "x-from": "user_id", "x-skillc-added": true}, "invoice_id": {"$ref": "#/components/schemas/InvoiceId", "x-pii": false, "x-skillc-added": true}}, "writes": false, "columns": {"quantity": {"type": "integer", "format": "int32", "x-skillc-added": true}, "vat_rate": {"$ref": "#/components/schemas/VatRate", "x-skillc-added": true}, "description": {"type": "string", "x-skillc-added": true}, "unit_price_cents": {"type": "integer", "format": "int64", "x-skillc-added": true}}}, "add_invoice": {"sql": "INSERT INTO invoices (invoice_id, user_id, idempotency_key, request_digest,\n  invoice_number, customer, order_reference, issue_date, service_date, due_date,\n  gross_cents, api_status)\nVALUES (:invoice_id, :user_id, :idempotency_key, :request_digest,\n  :invoice_number, :customer, :order_reference, :issue_date, :service_date, :due_date,\n  :gross_cents, ''pending'')", "params": {"user_id": {"type": "string", "x-from": "user_id", "x-skillc-added": true}, "customer": {"$ref": "#/components/schemas/Customer", "x-pii": true, "x-skillc-added": true}, "due_date": {"type": "string", "format": "date", "x-skillc-added": true}, "invoice_id": {"$ref": "#/components/schemas/InvoiceId", "x-pii": false, "x-skillc-added": true}, "issue_date": {"type": "string", "format": "date", "x-skillc-added": true}, "gross_cents": {"type": "integer", "format": "int64", "x-skillc-added": true}, "service_date": {"type": "string", "format": "date", "x-skillc-added": true}, "invoice_number": {"$ref": "#/components/schemas/InvoiceNumber", "x-pii": false, "x-skillc-added": true}, "request_digest": {"type": "string", "x-skillc-added": true}, "idempotency_key": {"type": ["string", "null"], "x-skillc-added": true}, "order_reference": {"type": ["string", "null"], "x-skillc-added": true}}, "writes": true}, "find_by_key": {"sql": "SELECT invoice_id, request_digest FROM invoices WHERE user_id = :user_id AND idempotency_key = :idempotency_key", "rows": "one", "params": {"user_id": {"type": "string", "x-from": "user_id", "x-skillc-added": true}, "idempotency_key": {"type": "string", "x-skillc-added": true}}, "writes": false, "columns": {"invoice_id": {"$ref": "#/components/schemas/InvoiceId", "x-pii": false, "x-skillc-added": true}, "request_digest": {"type": "string", "x-skillc-added": true}}}, "next_number": {"sql": "INSERT INTO invoice_numbers (issue_year, last_number) VALUES (:issue_year, 1) ON CONFLICT (issue_year) DO UPDATE SET last_number = invoice_numbers.last_number + 1 RETURNING last_number", "rows": "one", "params": {"issue_year": {"type": "integer", "x-pii": false, "format": "int32", "x-skillc-added": true}}, "writes": true, "columns": {"last_number": {"type": "integer", "x-pii": false, "format": "int32", "x-skillc-added": true}}, "description": "Counts up within a year. A rollback returns the number, so there are no gaps."}, "find_invoice": {"sql": "SELECT invoice_number, customer, order_reference, issue_date, service_date, due_date,\n  api_status\nFROM invoices WHERE invoice_id = :invoice_id AND user_id = :user_id", "rows": "one", "params": {"user_id": {"type": "string", "x-from": "user_id", "x-skillc-added": true}, "invoice_id": {"$ref": "#/components/schemas/InvoiceId", "x-pii": false, "x-skillc-added": true}}, "writes": false, "columns": {"customer": {"$ref": "#/components/schemas/Customer", "x-pii": true, "x-skillc-added": true}, "due_date": {"type": "string", "format": "date", "x-skillc-added": true}, "api_status": {"$ref": "#/components/schemas/ApiStatus", "x-skillc-added": true}, "issue_date": {"type": "string", "format": "date", "x-skillc-added": true}, "service_date": {"type": "string", "format": "date", "x-skillc-added": true}, "invoice_number": {"$ref": "#/components/schemas/InvoiceNumber", "x-pii": false, "x-skillc-added": true}, "order_reference": {"type": ["string", "null"], "x-skillc-added": true}}}, "settle_invoice": {"sql": "UPDATE invoices SET api_status = :api_status, charge_id = :charge_id WHERE invoice_id = :invoice_id AND user_id = :user_id AND api_status = ''pending''", "params": {"user_id": {"type": "string", "x-from": "user_id", "x-skillc-added": true}, "charge_id": {"type": ["string", "null"], "x-pii": false, "x-skillc-added": true}, "api_status": {"$ref": "#/components/schemas/ApiStatus", "x-skillc-added": true}, "invoice_id": {"$ref": "#/components/schemas/InvoiceId", "x-pii": false, "x-skillc-added": true}}, "writes": true}}}, "settings": {"number_prefix": {"type": "string", "default": "RE", "pattern": "^[A-Z]{1,8}$", "maxLength": 8, "description": "The start of every invoice number."}, "payment_term_days": {"type": "integer", "default": 14, "maximum": 365, "minimum": 0, "description": "Days from the issue date to the due date."}}, "upstreams": {"billing": {"spec": "billing.yaml", "document": {"info": {"title": "Billing", "version": "1.0.0", "description": "The billing service''s own document. examples/billing implements it."}, "paths": {"/charges": {"post": {"summary": "Charge an invoice", "responses": {"201": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Charge"}}}, "description": "The invoice is charged."}, "401": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}, "description": "The token is missing or wrong."}, "402": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}, "description": "The charge is declined for good."}, "409": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}, "description": "The key was used for another charge."}}, "parameters": [{"in": "header", "name": "Idempotency-Key", "x-pii": false, "schema": {"type": "string", "maxLength": 128, "minLength": 1}, "required": true}], "description": "A request that repeats an Idempotency-Key gets the first charge, and no new one.", "operationId": "sendInvoice", "requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/NewCharge"}}}, "required": true}}}}, "openapi": "3.1.0", "security": [{"token": []}], "components": {"schemas": {"Error": {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}, "Charge": {"type": "object", "required": ["charge_id", "invoice_number", "amount_cents"], "properties": {"charge_id": {"type": "string", "x-pii": false, "pattern": "^ch_[0-9a-f]{16}$"}, "amount_cents": {"type": "integer", "format": "int64", "minimum": 0}, "invoice_number": {"type": "string", "x-pii": false, "maxLength": 64}}}, "NewCharge": {"type": "object", "required": ["invoice_number", "customer_name", "customer_email", "amount_cents", "currency", "due_date"], "properties": {"currency": {"enum": ["EUR"], "type": "string"}, "due_date": {"type": "string", "format": "date"}, "amount_cents": {"type": "integer", "format": "int64", "minimum": 0}, "customer_name": {"type": "string", "x-pii": true, "maxLength": 200}, "customer_email": {"type": "string", "x-pii": true, "format": "email", "maxLength": 254}, "invoice_number": {"type": "string", "x-pii": false, "maxLength": 64}}, "additionalProperties": false}}, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}}, "operations": ["sendInvoice"]}}}, "security": [{"skillcBearer": ["create_invoice"]}], "components": {"schemas": {"Line": {"type": "object", "required": ["description", "quantity", "unit_price", "vat_rate"], "properties": {"quantity": {"type": "integer", "maximum": 10000, "minimum": 1, "examples": [3]}, "vat_rate": {"$ref": "#/components/schemas/VatRate"}, "unit_price": {"type": "number", "maximum": 1000000, "minimum": 0, "examples": [120.5], "multipleOf": 0.01, "description": "The net price of one unit, in euros."}, "description": {"$ref": "#/components/schemas/Text"}}, "additionalProperties": false}, "Text": {"type": "string", "pattern": "^[^\\x00-\\x1f\\x7f]*$", "maxLength": 200, "minLength": 1, "description": "One line of text."}, "Amount": {"type": "number", "maximum": 1190000000000, "minimum": 0, "multipleOf": 0.01, "description": "Euros, exact to the cent."}, "Address": {"type": "object", "required": ["street", "postal_code", "city", "country"], "properties": {"city": {"$ref": "#/components/schemas/Text"}, "street": {"$ref": "#/components/schemas/Text"}, "country": {"enum": ["DE", "AT", "CH"], "type": "string"}, "postal_code": {"type": "string", "pattern": "^[0-9]{4,5}$", "examples": ["70173"], "maxLength": 5}}, "additionalProperties": false}, "Failure": {"type": "object", "required": ["code", "message"], "properties": {"code": {"enum": ["idempotency_key_reused", "invoice_not_found"], "type": "string"}, "message": {"type": "string", "maxLength": 200}}, "additionalProperties": false}, "Invoice": {"type": "object", "required": ["invoice_id", "invoice_number", "api_status", "customer", "lines", "issue_date", "service_date", "due_date", "currency", "net_total", "vat", "vat_total", "gross_total"], "properties": {"vat": {"type": "array", "items": {"$ref": "#/components/schemas/VatShare"}, "maxItems": 3, "minItems": 1, "description": "One entry for each VAT rate in use, highest first."}, "lines": {"type": "array", "items": {"$ref": "#/components/schemas/Line"}, "maxItems": 100, "minItems": 1}, "currency": {"type": "string", "const": "EUR"}, "customer": {"$ref": "#/components/schemas/Customer"}, "due_date": {"type": "string", "format": "date", "description": "When payment is due."}, "net_total": {"$ref": "#/components/schemas/Amount"}, "vat_total": {"$ref": "#/components/schemas/Amount"}, "api_status": {"$ref": "#/components/schemas/ApiStatus"}, "invoice_id": {"$ref": "#/components/schemas/InvoiceId"}, "issue_date": {"type": "string", "format": "date", "description": "Rechnungsdatum."}, "gross_total": {"$ref": "#/components/schemas/Amount"}, "service_date": {"type": "string", "format": "date", "description": "Leistungsdatum."}, "invoice_number": {"$ref": "#/components/schemas/InvoiceNumber"}, "order_reference": {"$ref": "#/components/schemas/Text"}}, "additionalProperties": false}, "VatRate": {"enum": [19, 7, 0], "type": "integer", "description": "German VAT (Umsatzsteuer) in percent. 19 is standard, 7 reduced and 0 exempt."}, "Customer": {"type": "object", "x-pii": true, "required": ["name", "email", "address"], "properties": {"name": {"$ref": "#/components/schemas/Text", "description": "The registered name, with its legal form."}, "email": {"type": "string", "format": "email", "examples": ["buchhaltung@muster.example"], "maxLength": 254, "x-subject": true, "description": "Where the invoice is sent."}, "vat_id": {"type": "string", "pattern": "^(DE[0-9]{9}|ATU[0-9]{8}|CHE[0-9]{9})$", "examples": ["DE123456789"], "maxLength": 12, "description": "The VAT number (USt-IdNr. or UID), without spaces or punctuation."}, "address": {"$ref": "#/components/schemas/Address"}}, "description": "The business that receives the invoice.", "additionalProperties": false}, "VatShare": {"type": "object", "required": ["vat_rate", "net", "vat"], "properties": {"net": {"$ref": "#/components/schemas/Amount"}, "vat": {"$ref": "#/components/schemas/Amount"}, "vat_rate": {"$ref": "#/components/schemas/VatRate"}}, "additionalProperties": false}, "ApiStatus": {"enum": ["accepted", "pending", "rejected"], "type": "string", "description": "What the billing service said. accepted: the customer is charged. rejected: it refused this invoice for good. pending: it could not be reached; call retryBilling later."}, "InvoiceId": {"type": "string", "x-pii": false, "format": "uuid", "examples": ["3fa85f64-5717-4562-b3fc-2c963f66afa6"]}, "NewInvoice": {"type": "object", "required": ["customer", "lines"], "properties": {"lines": {"type": "array", "items": {"$ref": "#/components/schemas/Line"}, "maxItems": 100, "minItems": 1, "description": "What is charged for (Positionen)."}, "customer": {"$ref": "#/components/schemas/Customer"}, "service_date": {"type": "string", "format": "date", "description": "When the goods or services were supplied (Leistungsdatum). Today, if left out."}, "order_reference": {"$ref": "#/components/schemas/Text", "description": "The customer''s own order number (Bestellnummer)."}}, "additionalProperties": false}, "InvoiceNumber": {"type": "string", "x-pii": false, "pattern": "^[A-Z]{1,8}-[0-9]{4}-[0-9]{6,10}$", "examples": ["RE-2026-000042"], "maxLength": 24, "description": "The consecutive number that is printed on the invoice (Rechnungsnummer)."}, "SkillcProblem": {"type": "object", "required": ["title", "status", "code", "detail", "call_id"], "properties": {"code": {"enum": ["malformed_request", "unauthenticated", "forbidden", "not_found", "method_not_allowed", "call_in_progress", "outcome_unknown", "too_large", "unsupported_media_type", "validation_failed", "idempotency_key_reused", "rate_limited", "handler_failed", "invalid_response", "not_implemented", "upstream_failed", "upstream_contract_violation", "unavailable", "timeout"], "type": "string"}, "title": {"type": "string"}, "detail": {"type": "string"}, "errors": {"type": "array", "items": {"type": "object", "required": ["location", "rule", "message"], "properties": {"rule": {"type": "string"}, "message": {"type": "string"}, "location": {"type": "string"}}}}, "status": {"type": "integer"}, "call_id": {"type": "string"}}, "description": "An error from skillc itself (RFC 9457).", "x-skillc-added": true}}, "responses": {"Skillc400": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`malformed_request`: The request cannot be read.", "x-skillc-added": true}, "Skillc401": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "headers": {"WWW-Authenticate": {"schema": {"type": "string"}}}, "description": "`unauthenticated`: The request has no valid credentials.", "x-skillc-added": true}, "Skillc403": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "headers": {"WWW-Authenticate": {"schema": {"type": "string"}}}, "description": "`forbidden`: The caller lacks a scope that this operation needs.", "x-skillc-added": true}, "Skillc404": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`not_found`: There is no such skill or path.", "x-skillc-added": true}, "Skillc413": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`too_large`: The body is too large.", "x-skillc-added": true}, "Skillc415": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`unsupported_media_type`: The operation does not take this media type.", "x-skillc-added": true}, "Skillc422": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`validation_failed`: The request does not fit the spec. `idempotency_key_reused`: The idempotency key was used for another request.", "x-skillc-added": true}, "Skillc429": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "headers": {"Retry-After": {"schema": {"type": "string"}}}, "description": "`rate_limited`: The caller has made too many calls.", "x-skillc-added": true}, "Skillc500": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`handler_failed`: The skill failed. `invalid_response`: The skill''s answer did not fit the spec and was withheld.", "x-skillc-added": true}, "Skillc501": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`not_implemented`: The operation is not implemented yet.", "x-skillc-added": true}, "Skillc502": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`upstream_failed`: A service that the skill needs failed. `upstream_contract_violation`: A service that the skill needs broke its contract.", "x-skillc-added": true}, "Skillc503": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "headers": {"Retry-After": {"schema": {"type": "string"}}}, "description": "`unavailable`: The skill is unavailable for now.", "x-skillc-added": true}, "Skillc504": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`timeout`: The skill did not answer in time.", "x-skillc-added": true}, "NoSuchInvoice": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}}, "description": "This user has no invoice with that id."}, "NoSuchInvoiceOrSkillc": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}, "application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "headers": {"Retry-After": {"schema": {"type": "string"}}, "WWW-Authenticate": {"schema": {"type": "string"}}}, "description": "This user has no invoice with that id.", "x-skillc-authored": {"$ref": "#/components/responses/NoSuchInvoice"}}}, "parameters": {"InvoiceId": {"in": "path", "name": "invoice_id", "schema": {"$ref": "#/components/schemas/InvoiceId"}, "required": true, "description": "The invoice_id that createInvoice returned."}}, "securitySchemes": {"skillcBearer": {"type": "http", "scheme": "bearer", "description": "A key or a token for the gateway."}}}}', '15e9209815744c44e08806cb313cf60428a29fbcccbda067398cbc92f925f418', true);
INSERT INTO public.skills VALUES ('create_invoice', 99, '{}', 'without a bundle', false);
SELECT pg_catalog.setval('public.skillc_history_id_seq', 11, true);
ALTER TABLE ONLY public.skillc_approvals
    ADD CONSTRAINT skillc_approvals_pkey PRIMARY KEY (skill_id, version, digest, approved_by);
ALTER TABLE ONLY public.skillc_bundles
    ADD CONSTRAINT skillc_bundles_pkey PRIMARY KEY (skill_id, version);
ALTER TABLE ONLY public.skillc_checks
    ADD CONSTRAINT skillc_checks_pkey PRIMARY KEY (skill_id, version);
ALTER TABLE ONLY public.skillc_commits
    ADD CONSTRAINT skillc_commits_pkey PRIMARY KEY (writer, number);
ALTER TABLE ONLY public.skillc_format
    ADD CONSTRAINT skillc_format_pkey PRIMARY KEY (format);
ALTER TABLE ONLY public.skillc_gateways
    ADD CONSTRAINT skillc_gateways_pkey PRIMARY KEY (gateway_id);
ALTER TABLE ONLY public.skillc_history
    ADD CONSTRAINT skillc_history_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.skillc_idempotency
    ADD CONSTRAINT skillc_idempotency_pkey PRIMARY KEY (key_hash);
ALTER TABLE ONLY public.skillc_keys
    ADD CONSTRAINT skillc_keys_key_hash_key UNIQUE (key_hash);
ALTER TABLE ONLY public.skillc_keys
    ADD CONSTRAINT skillc_keys_pkey PRIMARY KEY (key_id);
ALTER TABLE ONLY public.skillc_log
    ADD CONSTRAINT skillc_log_pkey PRIMARY KEY (writer, number);
ALTER TABLE ONLY public.skills
    ADD CONSTRAINT skillc_one_active_version EXCLUDE USING btree (skill_id WITH =) WHERE (active_flag) DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE ONLY public.skillc_rate_limits
    ADD CONSTRAINT skillc_rate_limits_pkey PRIMARY KEY (bucket, number);
ALTER TABLE ONLY public.skillc_shadow_results
    ADD CONSTRAINT skillc_shadow_results_pkey PRIMARY KEY (run_id, reporter);
ALTER TABLE ONLY public.skillc_shadow_runs
    ADD CONSTRAINT skillc_shadow_runs_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY public.skillc_signatures
    ADD CONSTRAINT skillc_signatures_pkey PRIMARY KEY (skill_id, version, action, signed_by, fingerprint);
ALTER TABLE ONLY public.skillc_start_failures
    ADD CONSTRAINT skillc_start_failures_pkey PRIMARY KEY (skill_id, version);
ALTER TABLE ONLY public.skills
    ADD CONSTRAINT skills_pkey PRIMARY KEY (skill_id, version);
CREATE INDEX skillc_history_skill_id_id_idx ON public.skillc_history USING btree (skill_id, id);
CREATE INDEX skillc_idempotency_expires_at_idx ON public.skillc_idempotency USING btree (expires_at);
CREATE INDEX skillc_log_call_id_part_idx ON public.skillc_log USING btree (call_id, part);
CREATE INDEX skillc_log_logged_at_idx ON public.skillc_log USING btree (logged_at);
CREATE INDEX skillc_log_skill_id_time_idx ON public.skillc_log USING btree (skill_id, "time");
CREATE INDEX skillc_log_skill_id_version_time_idx ON public.skillc_log USING btree (skill_id, version, "time") WHERE read_only;
CREATE INDEX skillc_log_subject_idx ON public.skillc_log USING btree (subject) WHERE (subject IS NOT NULL);
CREATE INDEX skillc_log_time_idx ON public.skillc_log USING btree ("time");
CREATE INDEX skillc_log_trace_id_idx ON public.skillc_log USING btree (trace_id) WHERE (trace_id IS NOT NULL);
CREATE INDEX skillc_rate_limits_expires_at_idx ON public.skillc_rate_limits USING btree (expires_at);
CREATE INDEX skillc_shadow_runs_ends_at_idx ON public.skillc_shadow_runs USING btree (ends_at);
CREATE TRIGGER skillc_check_rejection BEFORE UPDATE ON public.skills FOR EACH ROW WHEN ((new.active_flag AND (NOT old.active_flag))) EXECUTE FUNCTION public.skillc_check_rejection();
CREATE TRIGGER skillc_check_version BEFORE INSERT OR UPDATE ON public.skills FOR EACH ROW EXECUTE FUNCTION public.skillc_check_version();
CREATE TRIGGER skillc_check_withdrawal BEFORE DELETE ON public.skillc_approvals FOR EACH ROW EXECUTE FUNCTION public.skillc_check_withdrawal();
CREATE TRIGGER skillc_record AFTER INSERT ON public.skillc_approvals FOR EACH ROW EXECUTE FUNCTION public.skillc_record();
CREATE TRIGGER skillc_record AFTER INSERT ON public.skillc_bundles FOR EACH ROW EXECUTE FUNCTION public.skillc_record('released');
CREATE TRIGGER skillc_record AFTER INSERT OR DELETE OR UPDATE ON public.skillc_keys FOR EACH ROW EXECUTE FUNCTION public.skillc_record_key();
CREATE TRIGGER skillc_record AFTER INSERT ON public.skills FOR EACH ROW EXECUTE FUNCTION public.skillc_record('registered');
CREATE TRIGGER skillc_refuse_change BEFORE UPDATE OR TRUNCATE ON public.skillc_approvals FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_refuse_change();
CREATE TRIGGER skillc_refuse_change BEFORE DELETE OR UPDATE OR TRUNCATE ON public.skillc_bundles FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_refuse_change();
CREATE TRIGGER skillc_refuse_change BEFORE DELETE OR UPDATE OR TRUNCATE ON public.skillc_checks FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_refuse_change();
CREATE TRIGGER skillc_refuse_change BEFORE UPDATE OR TRUNCATE ON public.skillc_commits FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_refuse_change();
CREATE TRIGGER skillc_refuse_change BEFORE DELETE OR UPDATE OR TRUNCATE ON public.skillc_history FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_refuse_change();
CREATE TRIGGER skillc_refuse_change BEFORE UPDATE OR TRUNCATE ON public.skillc_log FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_refuse_change();
CREATE TRIGGER skillc_refuse_change BEFORE UPDATE OR TRUNCATE ON public.skillc_signatures FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_refuse_change();
CREATE TRIGGER skillc_refuse_change BEFORE DELETE OR TRUNCATE ON public.skills FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_refuse_change();
CREATE TRIGGER skillc_switch AFTER UPDATE ON public.skills REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_switch();
CREATE TRIGGER skillc_take_turn BEFORE INSERT ON public.skillc_history FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_take_turn();
CREATE TRIGGER skillc_take_turn BEFORE INSERT OR UPDATE ON public.skills FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_take_turn();
ALTER TABLE ONLY public.skillc_approvals
    ADD CONSTRAINT skillc_approvals_skill_id_version_fkey FOREIGN KEY (skill_id, version) REFERENCES public.skillc_bundles(skill_id, version);
ALTER TABLE ONLY public.skillc_bundles
    ADD CONSTRAINT skillc_bundles_skill_id_version_fkey FOREIGN KEY (skill_id, version) REFERENCES public.skills(skill_id, version);
ALTER TABLE ONLY public.skillc_checks
    ADD CONSTRAINT skillc_checks_skill_id_version_fkey FOREIGN KEY (skill_id, version) REFERENCES public.skillc_bundles(skill_id, version);
ALTER TABLE ONLY public.skillc_shadow_results
    ADD CONSTRAINT skillc_shadow_results_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.skillc_shadow_runs(run_id) ON DELETE CASCADE;
ALTER TABLE ONLY public.skillc_signatures
    ADD CONSTRAINT skillc_signatures_skill_id_version_fkey FOREIGN KEY (skill_id, version) REFERENCES public.skillc_bundles(skill_id, version);
ALTER TABLE public.skillc_approvals ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_bundles ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_checks ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_commits ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_format ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_gateways ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_history ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_idempotency ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_keys ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_log ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_rate_limits ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_shadow_results ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_shadow_runs ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_signatures ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_start_failures ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skills ENABLE ROW LEVEL SECURITY;
REVOKE ALL ON FUNCTION public.skillc_check_rejection() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_check_version() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_check_withdrawal() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_grant_console(console name) FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_grant_gateway(gateway name) FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_record() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_record_key() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_refuse_change() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_switch() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_take_turn() FROM PUBLIC;
