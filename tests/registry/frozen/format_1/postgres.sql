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
CREATE FUNCTION public.skillc_grant_gateway(gateway name) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $$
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
            INSERT INTO skillc_history (skill_id, version, event, actor)
            VALUES (NEW.skill_id, NEW.version, 'approved', NEW.approved_by);
        ELSE
            INSERT INTO skillc_history (skill_id, version, event)
            VALUES (NEW.skill_id, NEW.version, TG_ARGV[0]);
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
CREATE TABLE public.skillc_calls (
    call_id text NOT NULL,
    "time" timestamp(3) with time zone NOT NULL,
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
    logged_at timestamp(3) with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.skillc_format (
    format integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.skillc_gateways (
    gateway_id text NOT NULL,
    skills jsonb NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.skillc_history (
    id bigint NOT NULL,
    "time" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    skill_id text NOT NULL,
    version integer NOT NULL,
    event text NOT NULL,
    actor text DEFAULT NULLIF(current_setting('skillc.actor'::text, true), ''::text),
    note text DEFAULT NULLIF(current_setting('skillc.note'::text, true), ''::text),
    database_role text DEFAULT COALESCE(NULLIF(current_setting('role'::text), 'none'::text), (SESSION_USER)::text)
);
ALTER TABLE public.skillc_history ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.skillc_history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.skillc_keys (
    key_id text NOT NULL,
    key_hash text NOT NULL,
    user_id text NOT NULL,
    scopes jsonb NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone
);
CREATE TABLE public.skills (
    skill_id text NOT NULL,
    version integer NOT NULL,
    schema jsonb NOT NULL,
    code_hash text NOT NULL,
    active_flag boolean DEFAULT false NOT NULL
);
INSERT INTO public.skillc_approvals VALUES ('create_invoice', 1, '56661e4b392b617b66ee800daf95ff8892bc658df93094ba6ecc072817236f9f', 'reviewer', '2026-12-25 12:09:13.227395+00');
INSERT INTO public.skillc_bundles VALUES ('create_invoice', 1, '56661e4b392b617b66ee800daf95ff8892bc658df93094ba6ecc072817236f9f', '\x<bundle>');
INSERT INTO public.skillc_calls VALUES ('frozen-call', '2026-12-25 12:09:13.295+00', 'agent', 'create_invoice', 1, NULL, NULL, 201, NULL, false, NULL, NULL, NULL, '[{"kind": "query", "name": "add_invoice", "input": null, "output": null, "writes": true, "outcome": "ok", "simulated": false, "duration_ms": null}]', '2026-12-25 12:09:13.374+00');
INSERT INTO public.skillc_format VALUES (1, '2026-12-25 12:09:13.026201+00');
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-25 12:09:13.195332+00', 'create_invoice', 1, 'registered', 'releaser', NULL, 'postgres');
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-25 12:09:13.212728+00', 'create_invoice', 1, 'released', 'releaser', NULL, 'postgres');
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (3, '2026-12-25 12:09:13.229462+00', 'create_invoice', 1, 'approved', 'reviewer', NULL, 'postgres');
INSERT INTO public.skillc_history OVERRIDING SYSTEM VALUE VALUES (4, '2026-12-25 12:09:13.281802+00', 'create_invoice', 1, 'activated', 'operator', NULL, 'postgres');
INSERT INTO public.skillc_keys VALUES ('000000000000', '61f40f919aa673a9b53ef42030dd38c6e810a77723a98170725a3fc7f7a532ec', 'agent', '["create_invoice", "skillc:review"]', '2026-12-25 12:09:13.293939+00', NULL, NULL);
INSERT INTO public.skills VALUES ('create_invoice', 1, '{"info": {"title": "Create invoice", "version": "1.0.0", "description": "Issues invoices in euros to business customers in Germany, Austria and Switzerland, and hands them to the billing service. The skill computes VAT and totals; callers give only net prices."}, "paths": {"/invoices": {"post": {"summary": "Create an invoice", "security": [{"skillcBearer": ["create_invoice"]}], "responses": {"201": {"links": {"read": {"parameters": {"invoice_id": "$response.body#/invoice_id"}, "operationId": "getInvoice"}, "retry": {"parameters": {"invoice_id": "$response.body#/invoice_id"}, "operationId": "retryBilling"}}, "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Invoice"}}}, "description": "The invoice is stored. A retry with the same key gives the same invoice."}, "400": {"$ref": "#/components/responses/Skillc400"}, "401": {"$ref": "#/components/responses/Skillc401"}, "403": {"$ref": "#/components/responses/Skillc403"}, "404": {"$ref": "#/components/responses/Skillc404"}, "409": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}}, "description": "The Idempotency-Key was already used for a different invoice."}, "413": {"$ref": "#/components/responses/Skillc413"}, "415": {"$ref": "#/components/responses/Skillc415"}, "422": {"$ref": "#/components/responses/Skillc422"}, "500": {"$ref": "#/components/responses/Skillc500"}, "501": {"$ref": "#/components/responses/Skillc501"}, "502": {"$ref": "#/components/responses/Skillc502"}, "503": {"$ref": "#/components/responses/Skillc503"}, "504": {"$ref": "#/components/responses/Skillc504"}}, "x-timeout": 15, "parameters": [{"in": "header", "name": "Idempotency-Key", "schema": {"type": "string", "pattern": "^[A-Za-z0-9._:-]+$", "maxLength": 128, "minLength": 1}, "example": "order-2026-0815", "description": "A new unique text for each invoice, such as a UUID, and the same one for each retry."}], "description": "Issues a new invoice to a business customer and has it charged. Give net prices in euros; the number, VAT and totals are computed. Send an Idempotency-Key so that repeating the call cannot invoice the customer twice.", "operationId": "createInvoice", "requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/NewInvoice"}, "example": {"lines": [{"quantity": 3, "vat_rate": 19, "unit_price": 120.5, "description": "Wartung der Förderanlage"}, {"quantity": 1, "vat_rate": 7, "unit_price": 39.9, "description": "Betriebshandbuch"}], "customer": {"name": "Muster Maschinenbau GmbH", "email": "buchhaltung@muster.example", "vat_id": "DE123456789", "address": {"city": "Stuttgart", "street": "Königstraße 12", "country": "DE", "postal_code": "70173"}}, "order_reference": "B-4711"}}}, "required": true}}}, "/invoices/{invoice_id}": {"get": {"summary": "Read an invoice", "security": [{"skillcBearer": ["create_invoice"]}], "responses": {"200": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Invoice"}}}, "description": "The invoice."}, "400": {"$ref": "#/components/responses/Skillc400"}, "401": {"$ref": "#/components/responses/Skillc401"}, "403": {"$ref": "#/components/responses/Skillc403"}, "404": {"$ref": "#/components/responses/NoSuchInvoiceOrSkillc"}, "422": {"$ref": "#/components/responses/Skillc422"}, "500": {"$ref": "#/components/responses/Skillc500"}, "501": {"$ref": "#/components/responses/Skillc501"}, "502": {"$ref": "#/components/responses/Skillc502"}, "503": {"$ref": "#/components/responses/Skillc503"}, "504": {"$ref": "#/components/responses/Skillc504"}}, "description": "Returns an invoice that this user created, with its totals and billing status.", "operationId": "getInvoice"}, "parameters": [{"$ref": "#/components/parameters/InvoiceId"}]}, "/invoices/{invoice_id}/billing": {"post": {"summary": "Complete a pending invoice", "security": [{"skillcBearer": ["create_invoice"]}], "responses": {"200": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Invoice"}}}, "description": "The invoice, with its billing status after this attempt."}, "400": {"$ref": "#/components/responses/Skillc400"}, "401": {"$ref": "#/components/responses/Skillc401"}, "403": {"$ref": "#/components/responses/Skillc403"}, "404": {"$ref": "#/components/responses/NoSuchInvoiceOrSkillc"}, "422": {"$ref": "#/components/responses/Skillc422"}, "500": {"$ref": "#/components/responses/Skillc500"}, "501": {"$ref": "#/components/responses/Skillc501"}, "502": {"$ref": "#/components/responses/Skillc502"}, "503": {"$ref": "#/components/responses/Skillc503"}, "504": {"$ref": "#/components/responses/Skillc504"}}, "x-timeout": 15, "description": "Hands an invoice whose api_status is pending to the billing service again. It is safe to repeat: an invoice is never charged twice, and any other invoice is returned unchanged.", "operationId": "retryBilling"}, "parameters": [{"$ref": "#/components/parameters/InvoiceId"}]}}, "openapi": "3.1.0", "servers": [{"url": "/skills/create_invoice"}], "x-skill": {"id": "create_invoice", "types": "rich", "strict": true, "version": 1, "database": {"ddl": "CREATE TABLE invoice_numbers (\n    issue_year  INTEGER NOT NULL PRIMARY KEY,\n    last_number INTEGER NOT NULL\n);\n\nCREATE TABLE invoices (\n    invoice_id      TEXT NOT NULL PRIMARY KEY,\n    user_id         TEXT NOT NULL,\n    idempotency_key TEXT,\n    request_digest  TEXT NOT NULL,\n    invoice_number  TEXT NOT NULL UNIQUE,\n    -- JSON: the customer as invoiced, which later changes of address must not alter.\n    customer        TEXT NOT NULL,\n    order_reference TEXT,\n    issue_date      DATE NOT NULL,\n    service_date    DATE NOT NULL,\n    due_date        DATE NOT NULL,\n    gross_cents     BIGINT NOT NULL CHECK (gross_cents >= 0),\n    api_status      TEXT NOT NULL CHECK (api_status IN (''pending'', ''accepted'', ''rejected'')),\n    charge_id       TEXT,\n    UNIQUE (user_id, idempotency_key)\n);\n\nCREATE TABLE invoice_lines (\n    invoice_id       TEXT NOT NULL REFERENCES invoices (invoice_id),\n    line_number      INTEGER NOT NULL,\n    description      TEXT NOT NULL,\n    quantity         INTEGER NOT NULL CHECK (quantity > 0),\n    unit_price_cents BIGINT NOT NULL CHECK (unit_price_cents >= 0),\n    vat_rate         INTEGER NOT NULL,\n    PRIMARY KEY (invoice_id, line_number)\n);\n", "schema": "schema.sql", "dialect": "portable", "queries": {"add_line": {"sql": "INSERT INTO invoice_lines (invoice_id, line_number, description, quantity,\n  unit_price_cents, vat_rate)\nVALUES (:invoice_id, :line_number, :description, :quantity, :unit_price_cents, :vat_rate)", "params": {"quantity": {"type": "integer"}, "vat_rate": {"$ref": "#/components/schemas/VatRate"}, "invoice_id": {"$ref": "#/components/schemas/InvoiceId"}, "description": {"type": "string"}, "line_number": {"type": "integer", "x-pii": false}, "unit_price_cents": {"type": "integer"}}, "writes": true}, "list_lines": {"sql": "SELECT description, quantity, unit_price_cents, vat_rate FROM invoice_lines WHERE invoice_id = :invoice_id ORDER BY line_number", "rows": "many", "params": {"invoice_id": {"$ref": "#/components/schemas/InvoiceId"}}, "writes": false, "columns": {"quantity": {"type": "integer"}, "vat_rate": {"$ref": "#/components/schemas/VatRate"}, "description": {"type": "string"}, "unit_price_cents": {"type": "integer"}}}, "add_invoice": {"sql": "INSERT INTO invoices (invoice_id, user_id, idempotency_key, request_digest,\n  invoice_number, customer, order_reference, issue_date, service_date, due_date,\n  gross_cents, api_status)\nVALUES (:invoice_id, :user_id, :idempotency_key, :request_digest,\n  :invoice_number, :customer, :order_reference, :issue_date, :service_date, :due_date,\n  :gross_cents, ''pending'')", "params": {"user_id": {"type": "string"}, "customer": {"$ref": "#/components/schemas/Customer"}, "due_date": {"type": "string", "format": "date"}, "invoice_id": {"$ref": "#/components/schemas/InvoiceId"}, "issue_date": {"type": "string", "format": "date"}, "gross_cents": {"type": "integer"}, "service_date": {"type": "string", "format": "date"}, "invoice_number": {"$ref": "#/components/schemas/InvoiceNumber"}, "request_digest": {"type": "string"}, "idempotency_key": {"type": ["string", "null"]}, "order_reference": {"type": ["string", "null"]}}, "writes": true}, "find_by_key": {"sql": "SELECT invoice_id, request_digest FROM invoices WHERE user_id = :user_id AND idempotency_key = :idempotency_key", "rows": "one", "params": {"user_id": {"type": "string"}, "idempotency_key": {"type": "string"}}, "writes": false, "columns": {"invoice_id": {"$ref": "#/components/schemas/InvoiceId"}, "request_digest": {"type": "string"}}}, "next_number": {"sql": "INSERT INTO invoice_numbers (issue_year, last_number) VALUES (:issue_year, 1) ON CONFLICT (issue_year) DO UPDATE SET last_number = invoice_numbers.last_number + 1 RETURNING last_number", "rows": "one", "params": {"issue_year": {"type": "integer", "x-pii": false}}, "writes": true, "columns": {"last_number": {"type": "integer", "x-pii": false, "maximum": 2147483647, "minimum": 1}}, "description": "Counts up within a year. A rollback returns the number, so there are no gaps."}, "find_invoice": {"sql": "SELECT invoice_number, customer, order_reference, issue_date, service_date, due_date,\n  api_status\nFROM invoices WHERE invoice_id = :invoice_id AND user_id = :user_id", "rows": "one", "params": {"user_id": {"type": "string"}, "invoice_id": {"$ref": "#/components/schemas/InvoiceId"}}, "writes": false, "columns": {"customer": {"$ref": "#/components/schemas/Customer"}, "due_date": {"type": "string", "format": "date"}, "api_status": {"$ref": "#/components/schemas/ApiStatus"}, "issue_date": {"type": "string", "format": "date"}, "service_date": {"type": "string", "format": "date"}, "invoice_number": {"$ref": "#/components/schemas/InvoiceNumber"}, "order_reference": {"type": ["string", "null"]}}}, "settle_invoice": {"sql": "UPDATE invoices SET api_status = :api_status, charge_id = :charge_id WHERE invoice_id = :invoice_id AND api_status = ''pending''", "params": {"charge_id": {"type": ["string", "null"], "x-pii": false}, "api_status": {"$ref": "#/components/schemas/ApiStatus"}, "invoice_id": {"$ref": "#/components/schemas/InvoiceId"}}, "writes": true}}}, "settings": {"number_prefix": {"type": "string", "default": "RE", "pattern": "^[A-Z]{1,8}$", "maxLength": 8, "description": "The start of every invoice number."}, "payment_term_days": {"type": "integer", "default": 14, "maximum": 365, "minimum": 0, "description": "Days from the issue date to the due date."}}, "upstreams": {"billing": {"spec": "billing.yaml", "document": {"info": {"title": "Billing", "version": "1.0.0", "description": "The billing service''s own document. examples/billing implements it."}, "paths": {"/charges": {"post": {"summary": "Charge an invoice", "responses": {"201": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Charge"}}}, "description": "The invoice is charged."}, "401": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}, "description": "The token is missing or wrong."}, "402": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}, "description": "The charge is declined for good."}, "409": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}, "description": "The key was used for another charge."}}, "parameters": [{"in": "header", "name": "Idempotency-Key", "x-pii": false, "schema": {"type": "string", "maxLength": 128, "minLength": 1}, "required": true}], "description": "A request that repeats an Idempotency-Key gets the first charge, and no new one.", "operationId": "sendInvoice", "requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/NewCharge"}}}, "required": true}}}}, "openapi": "3.1.0", "security": [{"token": []}], "components": {"schemas": {"Error": {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}, "Charge": {"type": "object", "required": ["charge_id", "invoice_number", "amount_cents"], "properties": {"charge_id": {"type": "string", "x-pii": false, "pattern": "^ch_[0-9a-f]{16}$"}, "amount_cents": {"type": "integer", "format": "int64", "minimum": 0}, "invoice_number": {"type": "string", "x-pii": false, "maxLength": 64}}}, "NewCharge": {"type": "object", "required": ["invoice_number", "customer_name", "customer_email", "amount_cents", "currency", "due_date"], "properties": {"currency": {"enum": ["EUR"], "type": "string"}, "due_date": {"type": "string", "format": "date"}, "amount_cents": {"type": "integer", "format": "int64", "minimum": 0}, "customer_name": {"type": "string", "maxLength": 200}, "customer_email": {"type": "string", "format": "email", "maxLength": 254}, "invoice_number": {"type": "string", "x-pii": false, "maxLength": 64}}, "additionalProperties": false}}, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}}, "operations": ["sendInvoice"]}}}, "security": [{"skillcBearer": ["create_invoice"]}], "components": {"schemas": {"Line": {"type": "object", "required": ["description", "quantity", "unit_price", "vat_rate"], "properties": {"quantity": {"type": "integer", "maximum": 10000, "minimum": 1, "examples": [3]}, "vat_rate": {"$ref": "#/components/schemas/VatRate"}, "unit_price": {"type": "number", "maximum": 1000000, "minimum": 0, "examples": [120.5], "multipleOf": 0.01, "description": "The net price of one unit, in euros."}, "description": {"$ref": "#/components/schemas/Text"}}, "additionalProperties": false}, "Text": {"type": "string", "pattern": "^[^\\x00-\\x1f\\x7f]*$", "maxLength": 200, "minLength": 1, "description": "One line of text."}, "Amount": {"type": "number", "maximum": 1190000000000, "minimum": 0, "multipleOf": 0.01, "description": "Euros, exact to the cent."}, "Address": {"type": "object", "required": ["street", "postal_code", "city", "country"], "properties": {"city": {"$ref": "#/components/schemas/Text"}, "street": {"$ref": "#/components/schemas/Text"}, "country": {"enum": ["DE", "AT", "CH"], "type": "string"}, "postal_code": {"type": "string", "pattern": "^[0-9]{4,5}$", "examples": ["70173"], "maxLength": 5}}, "additionalProperties": false}, "Failure": {"type": "object", "required": ["code", "message"], "properties": {"code": {"enum": ["idempotency_key_reused", "invoice_not_found"], "type": "string"}, "message": {"type": "string", "maxLength": 200}}, "additionalProperties": false}, "Invoice": {"type": "object", "required": ["invoice_id", "invoice_number", "api_status", "customer", "lines", "issue_date", "service_date", "due_date", "currency", "net_total", "vat", "vat_total", "gross_total"], "properties": {"vat": {"type": "array", "items": {"$ref": "#/components/schemas/VatShare"}, "maxItems": 3, "minItems": 1, "description": "One entry for each VAT rate in use, highest first."}, "lines": {"type": "array", "items": {"$ref": "#/components/schemas/Line"}, "maxItems": 100, "minItems": 1}, "currency": {"type": "string", "const": "EUR"}, "customer": {"$ref": "#/components/schemas/Customer"}, "due_date": {"type": "string", "format": "date", "description": "When payment is due."}, "net_total": {"$ref": "#/components/schemas/Amount"}, "vat_total": {"$ref": "#/components/schemas/Amount"}, "api_status": {"$ref": "#/components/schemas/ApiStatus"}, "invoice_id": {"$ref": "#/components/schemas/InvoiceId"}, "issue_date": {"type": "string", "format": "date", "description": "Rechnungsdatum."}, "gross_total": {"$ref": "#/components/schemas/Amount"}, "service_date": {"type": "string", "format": "date", "description": "Leistungsdatum."}, "invoice_number": {"$ref": "#/components/schemas/InvoiceNumber"}, "order_reference": {"$ref": "#/components/schemas/Text"}}, "additionalProperties": false}, "VatRate": {"enum": [19, 7, 0], "type": "integer", "description": "German VAT (Umsatzsteuer) in percent. 19 is standard, 7 reduced and 0 exempt."}, "Customer": {"type": "object", "x-pii": true, "required": ["name", "email", "address"], "properties": {"name": {"$ref": "#/components/schemas/Text", "description": "The registered name, with its legal form."}, "email": {"type": "string", "format": "email", "examples": ["buchhaltung@muster.example"], "maxLength": 254, "description": "Where the invoice is sent."}, "vat_id": {"type": "string", "pattern": "^(DE[0-9]{9}|ATU[0-9]{8}|CHE[0-9]{9})$", "examples": ["DE123456789"], "maxLength": 12, "description": "The VAT number (USt-IdNr. or UID), without spaces or punctuation."}, "address": {"$ref": "#/components/schemas/Address"}}, "description": "The business that receives the invoice.", "additionalProperties": false}, "VatShare": {"type": "object", "required": ["vat_rate", "net", "vat"], "properties": {"net": {"$ref": "#/components/schemas/Amount"}, "vat": {"$ref": "#/components/schemas/Amount"}, "vat_rate": {"$ref": "#/components/schemas/VatRate"}}, "additionalProperties": false}, "ApiStatus": {"enum": ["accepted", "pending", "rejected"], "type": "string", "description": "What the billing service said. accepted: the customer is charged. rejected: it refused this invoice for good. pending: it could not be reached; call retryBilling later."}, "InvoiceId": {"type": "string", "x-pii": false, "format": "uuid", "examples": ["3fa85f64-5717-4562-b3fc-2c963f66afa6"]}, "NewInvoice": {"type": "object", "required": ["customer", "lines"], "properties": {"lines": {"type": "array", "items": {"$ref": "#/components/schemas/Line"}, "maxItems": 100, "minItems": 1, "description": "What is charged for (Positionen)."}, "customer": {"$ref": "#/components/schemas/Customer"}, "service_date": {"type": "string", "format": "date", "description": "When the goods or services were supplied (Leistungsdatum). Today, if left out."}, "order_reference": {"$ref": "#/components/schemas/Text", "description": "The customer''s own order number (Bestellnummer)."}}, "additionalProperties": false}, "InvoiceNumber": {"type": "string", "x-pii": false, "pattern": "^[A-Z]{1,8}-[0-9]{4}-[0-9]{6,10}$", "examples": ["RE-2026-000042"], "maxLength": 24, "description": "The consecutive number that is printed on the invoice (Rechnungsnummer)."}, "SkillcProblem": {"type": "object", "required": ["title", "status", "code", "detail", "call_id"], "properties": {"code": {"enum": ["malformed_request", "unauthenticated", "forbidden", "not_found", "method_not_allowed", "too_large", "unsupported_media_type", "validation_failed", "handler_failed", "invalid_response", "not_implemented", "upstream_failed", "upstream_contract_violation", "unavailable", "timeout"], "type": "string"}, "title": {"type": "string"}, "detail": {"type": "string"}, "errors": {"type": "array", "items": {"type": "object", "required": ["location", "rule", "message"], "properties": {"rule": {"type": "string"}, "message": {"type": "string"}, "location": {"type": "string"}}}}, "status": {"type": "integer"}, "call_id": {"type": "string"}}, "description": "An error from skillc itself (RFC 9457).", "x-skillc-added": true}}, "responses": {"Skillc400": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`malformed_request`: The request cannot be read.", "x-skillc-added": true}, "Skillc401": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "headers": {"WWW-Authenticate": {"schema": {"type": "string"}}}, "description": "`unauthenticated`: The request has no valid credentials.", "x-skillc-added": true}, "Skillc403": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`forbidden`: The caller lacks a scope that this operation needs.", "x-skillc-added": true}, "Skillc404": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`not_found`: There is no such skill or path.", "x-skillc-added": true}, "Skillc413": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`too_large`: The body is too large.", "x-skillc-added": true}, "Skillc415": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`unsupported_media_type`: The operation does not take this media type.", "x-skillc-added": true}, "Skillc422": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`validation_failed`: The request does not fit the spec.", "x-skillc-added": true}, "Skillc500": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`handler_failed`: The skill failed. `invalid_response`: The skill''s answer did not fit the spec and was withheld.", "x-skillc-added": true}, "Skillc501": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`not_implemented`: The operation is not implemented yet.", "x-skillc-added": true}, "Skillc502": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`upstream_failed`: A service that the skill needs failed. `upstream_contract_violation`: A service that the skill needs broke its contract.", "x-skillc-added": true}, "Skillc503": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "headers": {"Retry-After": {"schema": {"type": "string"}}}, "description": "`unavailable`: The skill is unavailable for now.", "x-skillc-added": true}, "Skillc504": {"content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "`timeout`: The skill did not answer in time.", "x-skillc-added": true}, "NoSuchInvoice": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}}, "description": "This user has no invoice with that id."}, "NoSuchInvoiceOrSkillc": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}, "application/problem+json": {"schema": {"$ref": "#/components/schemas/SkillcProblem"}}}, "description": "This user has no invoice with that id.", "x-skillc-authored": {"$ref": "#/components/responses/NoSuchInvoice"}}}, "parameters": {"InvoiceId": {"in": "path", "name": "invoice_id", "schema": {"$ref": "#/components/schemas/InvoiceId"}, "required": true, "description": "The invoice_id that createInvoice returned."}}, "securitySchemes": {"skillcBearer": {"type": "http", "scheme": "bearer", "description": "A key or a token for the gateway."}}}}', 'e8198c9fbe466e57d91d1deff35d4b7011a71ff4019e06c5e7275f3c341a9b5c', true);
SELECT pg_catalog.setval('public.skillc_history_id_seq', 4, true);
ALTER TABLE ONLY public.skillc_approvals
    ADD CONSTRAINT skillc_approvals_pkey PRIMARY KEY (skill_id, version, digest, approved_by);
ALTER TABLE ONLY public.skillc_bundles
    ADD CONSTRAINT skillc_bundles_pkey PRIMARY KEY (skill_id, version);
ALTER TABLE ONLY public.skillc_calls
    ADD CONSTRAINT skillc_calls_pkey PRIMARY KEY (call_id);
ALTER TABLE ONLY public.skillc_format
    ADD CONSTRAINT skillc_format_pkey PRIMARY KEY (format);
ALTER TABLE ONLY public.skillc_gateways
    ADD CONSTRAINT skillc_gateways_pkey PRIMARY KEY (gateway_id);
ALTER TABLE ONLY public.skillc_history
    ADD CONSTRAINT skillc_history_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.skillc_keys
    ADD CONSTRAINT skillc_keys_key_hash_key UNIQUE (key_hash);
ALTER TABLE ONLY public.skillc_keys
    ADD CONSTRAINT skillc_keys_pkey PRIMARY KEY (key_id);
ALTER TABLE ONLY public.skills
    ADD CONSTRAINT skillc_one_active_version EXCLUDE USING btree (skill_id WITH =) WHERE (active_flag) DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE ONLY public.skills
    ADD CONSTRAINT skills_pkey PRIMARY KEY (skill_id, version);
CREATE INDEX skillc_calls_logged_at_idx ON public.skillc_calls USING btree (logged_at);
CREATE INDEX skillc_calls_skill_id_version_time_idx ON public.skillc_calls USING btree (skill_id, version, "time") WHERE read_only;
CREATE INDEX skillc_calls_time_idx ON public.skillc_calls USING btree ("time");
CREATE INDEX skillc_history_skill_id_id_idx ON public.skillc_history USING btree (skill_id, id);
CREATE TRIGGER skillc_check_version BEFORE INSERT OR UPDATE ON public.skills FOR EACH ROW EXECUTE FUNCTION public.skillc_check_version();
CREATE TRIGGER skillc_record AFTER INSERT ON public.skillc_approvals FOR EACH ROW EXECUTE FUNCTION public.skillc_record();
CREATE TRIGGER skillc_record AFTER INSERT ON public.skillc_bundles FOR EACH ROW EXECUTE FUNCTION public.skillc_record('released');
CREATE TRIGGER skillc_record AFTER INSERT ON public.skills FOR EACH ROW EXECUTE FUNCTION public.skillc_record('registered');
CREATE TRIGGER skillc_refuse_change BEFORE DELETE OR UPDATE OR TRUNCATE ON public.skillc_approvals FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_refuse_change();
CREATE TRIGGER skillc_refuse_change BEFORE DELETE OR UPDATE OR TRUNCATE ON public.skillc_bundles FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_refuse_change();
CREATE TRIGGER skillc_refuse_change BEFORE DELETE OR UPDATE OR TRUNCATE ON public.skillc_history FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_refuse_change();
CREATE TRIGGER skillc_refuse_change BEFORE DELETE OR TRUNCATE ON public.skills FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_refuse_change();
CREATE TRIGGER skillc_switch AFTER UPDATE ON public.skills REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_switch();
CREATE TRIGGER skillc_take_turn BEFORE INSERT OR UPDATE ON public.skills FOR EACH STATEMENT EXECUTE FUNCTION public.skillc_take_turn();
ALTER TABLE ONLY public.skillc_approvals
    ADD CONSTRAINT skillc_approvals_skill_id_version_fkey FOREIGN KEY (skill_id, version) REFERENCES public.skillc_bundles(skill_id, version);
ALTER TABLE ONLY public.skillc_bundles
    ADD CONSTRAINT skillc_bundles_skill_id_version_fkey FOREIGN KEY (skill_id, version) REFERENCES public.skills(skill_id, version);
ALTER TABLE public.skillc_approvals ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_bundles ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_calls ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_format ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_gateways ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_history ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skillc_keys ENABLE ROW LEVEL SECURITY;
ALTER TABLE public.skills ENABLE ROW LEVEL SECURITY;
REVOKE ALL ON FUNCTION public.skillc_check_version() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_grant_gateway(gateway name) FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_record() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_refuse_change() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_switch() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.skillc_take_turn() FROM PUBLIC;
