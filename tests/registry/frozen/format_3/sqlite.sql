BEGIN TRANSACTION;
CREATE TABLE skillc_approvals (
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    digest TEXT NOT NULL,
    approved_by TEXT NOT NULL CHECK (trim(approved_by) <> ''),
    approved_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    PRIMARY KEY (skill_id, version, digest, approved_by)
);
INSERT INTO "skillc_approvals" VALUES('create_invoice',2,'ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd','reviewer','2026-12-31T23:36:16.897Z');
CREATE TABLE skillc_author (actor TEXT, note TEXT);
CREATE TABLE skillc_bundles (
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    digest TEXT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (skill_id, version)
);
INSERT INTO "skillc_bundles" VALUES('create_invoice',2,'ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd',X'<bundle>');
CREATE TABLE skillc_checks (
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    report TEXT NOT NULL,
    checked_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    PRIMARY KEY (skill_id, version)
);
CREATE TABLE skillc_commits (
    writer TEXT NOT NULL,
    number INTEGER NOT NULL,
    time TEXT NOT NULL,
    previous TEXT NOT NULL,
    anchors TEXT NOT NULL,
    entries TEXT NOT NULL,
    hash TEXT NOT NULL,
    signature TEXT,
    PRIMARY KEY (writer, number)
);
INSERT INTO "skillc_commits" VALUES('history',1,'2026-12-31T23:36:16.881Z','','','[[1,"event","registered","2026-12-31T23:36:16.871Z","0fc981412c3d","449cc91690fdf7f18338cb3d141802dc31008d01b9e4e90dbefd4f9c0a4f6e74"],[2,"event","released","2026-12-31T23:36:16.871Z","0fc981412c3d","365d2217b81ac3fe8b6aee50890b907a182503bbccdedd3f63db8cdea79f3f8f"],[3,"event","sealed","2026-12-31T23:36:16.871Z","0fc981412c3d","e4a44f3bfb2f75974513e4e0cd1b1cc45a17cff86628c2767f2033cdd867e018"]]','656add70378bc7b9b0c49ab85c372988562435f96a88c9b5cdab14e3cbe9bd1e',NULL);
INSERT INTO "skillc_commits" VALUES('history',4,'2026-12-31T23:36:16.893Z','656add70378bc7b9b0c49ab85c372988562435f96a88c9b5cdab14e3cbe9bd1e','','[[4,"event","signed","2026-12-31T23:36:16.892Z","0fc981412c3d","f22e035eb015d0ae8c5488835c89e3d708efd5fe4f8a97cc7b810973f5d4196f"]]','a6408df7ec408aa98e96b0ccac986b5d0d0dfffa79933b91aa4bf34d66a435ec',NULL);
INSERT INTO "skillc_commits" VALUES('history',5,'2026-12-31T23:36:16.897Z','a6408df7ec408aa98e96b0ccac986b5d0d0dfffa79933b91aa4bf34d66a435ec','','[[5,"event","approved","2026-12-31T23:36:16.897Z","0fc981412c3d","b3d027e60cc690b358e974a62906069fa9bee4e41fa5bd535421854914654eda"],[6,"event","signed","2026-12-31T23:36:16.897Z","0fc981412c3d","8e4b46bdfea6ca62b81e54048c8513c22e688a2b3d44bca5b56250ac9995df78"]]','8fdc464218f5abe0c13dc9f7c174099264a87a8cde03049fcce8264466ec21a6',NULL);
INSERT INTO "skillc_commits" VALUES('history',7,'2026-12-31T23:36:16.918Z','8fdc464218f5abe0c13dc9f7c174099264a87a8cde03049fcce8264466ec21a6','','[[7,"event","activated","2026-12-31T23:36:16.918Z","0fc981412c3d","6093dafaf4bdb2d5be82ee61b82a40e81f46e4533c87e26a0e63de44d9835499"]]','dc5878c83b6c29ec826c097443ed4230fcd7a57e8be2bc3a442720cf3e94cd19',NULL);
INSERT INTO "skillc_commits" VALUES('history',8,'2026-12-31T23:36:16.927Z','dc5878c83b6c29ec826c097443ed4230fcd7a57e8be2bc3a442720cf3e94cd19','','[[8,"event","key_created","2026-12-31T23:36:16.927Z","e3b0c44298fc","c7bda6e9ffa689e672805c33cbcf4f0b918c67797acc442530064de2b1e9d593"]]','350e52891020dc062a06a45e3bc9ff834b22590719cf420b0d5b0133fbc5690c',NULL);
INSERT INTO "skillc_commits" VALUES('history',9,'2026-12-31T23:36:16.968Z','350e52891020dc062a06a45e3bc9ff834b22590719cf420b0d5b0133fbc5690c','','[[9,"event","registered","2026-12-31T23:36:16.940Z","0fc981412c3d","195720132f3b8ae33d17ad85aafd4cabe214da3c92a9642e24e12899670dde3e"],[10,"event","rejected","2026-12-31T23:36:16.968Z","0fc981412c3d","5fa170bee86d02d63d73f93919bac9bb916ddc89c7778ec8156c7b8e81b9aab1"],[11,"event","sealed","2026-12-31T23:36:16.968Z","0fc981412c3d","8517bf06ae52f0158793d2f524bbf56f80e846f0e966c424bcf6a2dece8ba8a8"]]','3ce0d5f3b826e51551e7c4ddf647e6a190473bb19793cf03182d3381eda02da4',NULL);
INSERT INTO "skillc_commits" VALUES('18f67ad9ca58eb934b1e4a98',1,'2026-12-31T23:36:17.002Z','','{"history":{"number":9,"hash":"3ce0d5f3b826e51551e7c4ddf647e6a190473bb19793cf03182d3381eda02da4"},"format-1":null}','[[1,"start","frozen-call","2026-12-31T23:36:16.992Z","0fc981412c3d","d6581219ecd83642178eb25c49e4e6da19dd843f494abb87a793847806c2387b"],[2,"subject","frozen-call","2026-12-31T23:36:16.992Z","0fc981412c3d","bd7fe03f789da3547679589d35203834b8afd184ff62cbf006e50d93df266670"]]','a0de56e184d995427acaf6aab998d345ed47bdd2006122daf6c1d48d2c844785','-----BEGIN SSH SIGNATURE-----
U1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAg59KdM6qvsfnEPWKj+scvhM0m6Qj8Zy39vaEx9sg8PioAAAAKc2tpbGxjLWxvZwAAAAAAAAAGc2hhNTEyAAAAUwAAAAtzc2gtZWQyNTUxOQAAAECSnpFEBKJwQLaDRSFSZy2/OWDkzg5dUgNoIhe+TLIK9mjvRReztwTL6x0g02osJNZjymCwESSwCVJ/6otzbkMF
-----END SSH SIGNATURE-----
');
INSERT INTO "skillc_commits" VALUES('18f67ad9ca58eb934b1e4a98',3,'2026-12-31T23:36:17.029Z','5ab7d3668a56c47d25ccdd86b80cf196cc17b9dd28058dda906fa4b658e7a8c4','','[[3,"end","frozen-call","2026-12-31T23:36:16.992Z","0fc981412c3d","b371cb88a38340b19af967009d0c3c87351d6f2f7c30e20afaf3b833a844feb7"]]','9656efd7d7dd9d6b50ce90a6b709975f9cba7343cca560a94b5852c612efcf70','-----BEGIN SSH SIGNATURE-----
U1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAg59KdM6qvsfnEPWKj+scvhM0m6Qj8Zy39vaEx9sg8PioAAAAKc2tpbGxjLWxvZwAAAAAAAAAGc2hhNTEyAAAAUwAAAAtzc2gtZWQyNTUxOQAAAEBHLiFwvgldDfPeDfz0eo8mh3oVMvNF3WKAn8vYGDvbdmH4bGk62ao+BqLwKDnZw+fKhq5dcaPg3iAkG3GqlJ0M
-----END SSH SIGNATURE-----
');
CREATE TABLE skillc_format (
    format INTEGER PRIMARY KEY,
    applied_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
);
INSERT INTO "skillc_format" VALUES(1,'2026-12-31T23:36:16.831Z');
INSERT INTO "skillc_format" VALUES(2,'2026-12-31T23:36:16.846Z');
INSERT INTO "skillc_format" VALUES(3,'2026-12-31T23:36:16.857Z');
CREATE TABLE skillc_gateways (
    gateway_id TEXT PRIMARY KEY,
    skills TEXT NOT NULL,
    seen_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
, required_approvals INTEGER, error TEXT);
CREATE TABLE skillc_history (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    event TEXT NOT NULL,
    actor TEXT,
    note TEXT,
    database_role TEXT
, detail TEXT);
INSERT INTO "skillc_history" VALUES(1,'2026-12-31T23:36:16.871Z','create_invoice',2,'registered','releaser',NULL,NULL,NULL);
INSERT INTO "skillc_history" VALUES(2,'2026-12-31T23:36:16.871Z','create_invoice',2,'released','releaser',NULL,NULL,NULL);
INSERT INTO "skillc_history" VALUES(3,'2026-12-31T23:36:16.871Z','create_invoice',2,'sealed','skillc',NULL,NULL,'{"row":{"code_hash":"bb25e2d016d8fd0044848c1209616be9e4f7c4eb5770010e5cc9b5052ddb278c","schema":"cb584248d99cc892e7b5bceced581d6543dd0ddf68b44bef051dd5aa08a0d1ad"},"bundle":{"digest":"ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd"},"approvals":{}}');
INSERT INTO "skillc_history" VALUES(4,'2026-12-31T23:36:16.892Z','create_invoice',2,'signed','releaser',NULL,NULL,'{"action":"release","key":"SHA256:YeeF9Lri5YKeIyTs3Y2djGFz4avZwbQEwCUFdQT6jD4","digest":"ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd","signature":"b9977474b2a9a91230b6b3d43de3f7c2bd2d2494fc3b2a2ae0b74f64d0be2636"}');
INSERT INTO "skillc_history" VALUES(5,'2026-12-31T23:36:16.897Z','create_invoice',2,'approved','reviewer',NULL,NULL,'{"digest":"ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd","approved_at":"2026-12-31T23:36:16.897Z"}');
INSERT INTO "skillc_history" VALUES(6,'2026-12-31T23:36:16.897Z','create_invoice',2,'signed','reviewer',NULL,NULL,'{"action":"approval","key":"SHA256:h0HqRikketG53eUKLGf4V+fFlWj5+iD5M3I7+g2F8P4","digest":"ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd","signature":"cc54b4c5f57250580f963707ec366cca95a2f40e3ab04170c6ad90bd773bab7a"}');
INSERT INTO "skillc_history" VALUES(7,'2026-12-31T23:36:16.918Z','create_invoice',2,'activated','operator',NULL,NULL,NULL);
INSERT INTO "skillc_history" VALUES(8,'2026-12-31T23:36:16.927Z','',0,'key_created',NULL,NULL,NULL,'{"key_id":"000000000000","user_id":"agent","scopes":["create_invoice","skillc:review"],"created_at":"2026-12-31T23:36:16.927Z","expires_at":null,"revoked_at":null,"claims":{},"rate_limit":null,"hash_prefix":"61f40f919aa673a9b53ef42030dd38c6"}');
INSERT INTO "skillc_history" VALUES(9,'2026-12-31T23:36:16.940Z','create_invoice',99,'registered',NULL,NULL,NULL,NULL);
INSERT INTO "skillc_history" VALUES(10,'2026-12-31T23:36:16.968Z','create_invoice',99,'rejected','reviewer','unfinished',NULL,'{}');
INSERT INTO "skillc_history" VALUES(11,'2026-12-31T23:36:16.968Z','create_invoice',99,'sealed','skillc',NULL,NULL,'{"row":{"code_hash":"3f870c59cacd115974b34903be8ce8803f6911724fa0b372cb8319f3ec9b44cf","schema":"44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"},"bundle":{},"approvals":{}}');
CREATE TABLE skillc_idempotency (
    key_hash TEXT PRIMARY KEY,
    request_hash TEXT NOT NULL,
    call_id TEXT NOT NULL,
    wrote BOOLEAN NOT NULL DEFAULT 0,
    running_until TEXT NOT NULL,
    expires_at TEXT NOT NULL,
    answer BLOB
);
CREATE TABLE skillc_keys (
    key_id TEXT PRIMARY KEY,
    key_hash TEXT NOT NULL UNIQUE,
    user_id TEXT NOT NULL,
    scopes TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    expires_at TEXT,
    revoked_at TEXT
, claims TEXT NOT NULL DEFAULT '{}', rate_limit TEXT);
INSERT INTO "skillc_keys" VALUES('000000000000','61f40f919aa673a9b53ef42030dd38c6e810a77723a98170725a3fc7f7a532ec','agent','["create_invoice","skillc:review"]','2026-12-31T23:36:16.927Z',NULL,NULL,'{}',NULL);
CREATE TABLE skillc_log (
    writer TEXT NOT NULL,
    number INTEGER NOT NULL,
    part TEXT NOT NULL,
    call_id TEXT NOT NULL,
    time TEXT NOT NULL,
    user_id TEXT,
    skill_id TEXT,
    version INTEGER,
    code_hash TEXT,
    operation TEXT,
    status INTEGER,
    duration_us INTEGER,
    read_only BOOLEAN NOT NULL,
    input TEXT,
    output TEXT,
    error TEXT,
    actions TEXT,
    logged_at TEXT NOT NULL,
    key_id TEXT,
    client_id TEXT,
    trace_id TEXT,
    traceparent TEXT,
    replay_of TEXT,
    call_count INTEGER,
    parent_call_id TEXT,
    subject TEXT,
    salt TEXT
);
INSERT INTO "skillc_log" VALUES('18f67ad9ca58eb934b1e4a98',1,'start','frozen-call','2026-12-31T23:36:16.992Z','agent','create_invoice',2,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,'{"0":{"kind":"query","name":"add_invoice","writes":true,"input":null,"outcome":"ok","output":null,"duration_ms":null,"simulated":false,"start_ms":null}}','2026-12-31T23:36:17.002Z',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "skillc_log" VALUES('18f67ad9ca58eb934b1e4a98',2,'subject','frozen-call','2026-12-31T23:36:16.992Z','agent','create_invoice',2,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'2026-12-31T23:36:17.002Z',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'8fc56843e51aec8d9a1ebef2bac68efcc6b7dcec8c7cb00619a66c03fdb59986','a7acd53155ed44743106e493c53129d0');
INSERT INTO "skillc_log" VALUES('18f67ad9ca58eb934b1e4a98',3,'end','frozen-call','2026-12-31T23:36:16.992Z','agent','create_invoice',2,NULL,NULL,201,NULL,0,NULL,NULL,NULL,'[{"kind":"query","name":"add_invoice","writes":true,"input":null,"outcome":"ok","output":null,"duration_ms":null,"simulated":false,"start_ms":null}]','2026-12-31T23:36:17.028Z',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE skillc_rate_limits (
    bucket TEXT NOT NULL,
    number INTEGER NOT NULL,
    expires_at TEXT NOT NULL,
    PRIMARY KEY (bucket, number)
) WITHOUT ROWID;
CREATE TABLE skillc_shadow_results (
    run_id INTEGER NOT NULL,
    reporter TEXT NOT NULL,
    results TEXT NOT NULL,
    PRIMARY KEY (run_id, reporter)
);
CREATE TABLE skillc_shadow_runs (
    run_id INTEGER PRIMARY KEY,
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    live_version INTEGER NOT NULL,
    percent REAL NOT NULL CHECK (percent > 0 AND percent <= 100),
    started_by TEXT NOT NULL,
    started_at TEXT NOT NULL,
    ends_at TEXT NOT NULL
);
CREATE TABLE skillc_signatures (
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    action TEXT NOT NULL CHECK (action IN ('release', 'approval')),
    signed_by TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    statement TEXT NOT NULL,
    signature TEXT NOT NULL,
    PRIMARY KEY (skill_id, version, action, signed_by, fingerprint)
);
INSERT INTO "skillc_signatures" VALUES('create_invoice',2,'release','releaser','SHA256:YeeF9Lri5YKeIyTs3Y2djGFz4avZwbQEwCUFdQT6jD4','{"action":"release","skill":"create_invoice","version":2,"digest":"ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd","person":"releaser","time":"2026-12-31T23:36:16Z"}','-----BEGIN SSH SIGNATURE-----
U1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAgZeTMEcdj7icVlmthJE3svLGggetfG85uQI0ENyCpHAUAAAAOc2tpbGxjLXJlbGVhc2UAAAAAAAAABnNoYTUxMgAAAFMAAAALc3NoLWVkMjU1MTkAAABAh+4eWmTcgWu7+DXOFk3banvKObzOVrN0bZwl4PDHEn4KSgY6n1cLaxlDUyC1ojc1r9GNITAXcxOF+ubYidtfCQ==
-----END SSH SIGNATURE-----
');
INSERT INTO "skillc_signatures" VALUES('create_invoice',2,'approval','reviewer','SHA256:h0HqRikketG53eUKLGf4V+fFlWj5+iD5M3I7+g2F8P4','{"action":"approval","skill":"create_invoice","version":2,"digest":"ac69a1434b03b724f262215bf285016923bd79549b97902ccadb658f615041bd","person":"reviewer","time":"2026-12-31T23:36:16Z"}','-----BEGIN SSH SIGNATURE-----
U1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAgrpMlyE3E4f3cqkotvezOig5Bruell0DMaXIrNy0FhwcAAAAPc2tpbGxjLWFwcHJvdmFsAAAAAAAAAAZzaGE1MTIAAABTAAAAC3NzaC1lZDI1NTE5AAAAQNpgoHXkWBnAXzTqZDTrnFieUtFmbgq4xOhdMc0G9gNCiy7VVGxb1A6Lm+mcsrzy4xsEvZHUS3CJNdxsZoc7ywM=
-----END SSH SIGNATURE-----
');
CREATE TABLE skillc_start_failures (
    skill_id TEXT NOT NULL,
    version INTEGER NOT NULL,
    gateway_id TEXT NOT NULL,
    error TEXT NOT NULL,
    PRIMARY KEY (skill_id, version)
);
INSERT INTO "skillc_start_failures" VALUES('create_invoice',99,'stopped','no bundle');
CREATE TABLE skills (
    skill_id TEXT NOT NULL,
    version INT NOT NULL,
    schema JSONB NOT NULL,
    code_hash TEXT NOT NULL,
    active_flag BOOLEAN NOT NULL DEFAULT 0
);
INSERT INTO "skills" VALUES('create_invoice',2,'{"openapi":"3.1.0","info":{"title":"Create invoice","description":"Issues invoices in euros to business customers in Germany, Austria and Switzerland, and hands them to the billing service. The skill computes VAT and totals; callers give only net prices.","version":"1.0.0"},"servers":[{"url":"/skills/create_invoice"}],"x-skill":{"id":"create_invoice","version":2,"types":"rich","strict":true,"database":{"schema":"schema.sql","columns":{"invoice_numbers.issue_year":{"x-pii":false},"invoice_numbers.last_number":{"x-pii":false},"invoices.invoice_id":{"$ref":"#/components/schemas/InvoiceId"},"invoices.user_id":{"x-from":"user_id"},"invoices.invoice_number":{"$ref":"#/components/schemas/InvoiceNumber"},"invoices.customer":{"$ref":"#/components/schemas/Customer"},"invoices.api_status":{"$ref":"#/components/schemas/ApiStatus"},"invoices.charge_id":{"x-pii":false},"invoice_lines.line_number":{"x-pii":false},"invoice_lines.vat_rate":{"$ref":"#/components/schemas/VatRate"}},"dialect":"portable","queries":{"next_number":{"description":"Counts up within a year. A rollback returns the number, so there are no gaps.","rows":"one","sql":"INSERT INTO invoice_numbers (issue_year, last_number) VALUES (:issue_year, 1) ON CONFLICT (issue_year) DO UPDATE SET last_number = invoice_numbers.last_number + 1 RETURNING last_number","writes":true,"params":{"issue_year":{"type":"integer","format":"int32","x-pii":false,"x-skillc-added":true}},"columns":{"last_number":{"type":"integer","format":"int32","x-pii":false,"x-skillc-added":true}}},"add_invoice":{"sql":"INSERT INTO invoices (invoice_id, user_id, idempotency_key, request_digest,\n  invoice_number, customer, order_reference, issue_date, service_date, due_date,\n  gross_cents, api_status)\nVALUES (:invoice_id, :user_id, :idempotency_key, :request_digest,\n  :invoice_number, :customer, :order_reference, :issue_date, :service_date, :due_date,\n  :gross_cents, ''pending'')","writes":true,"params":{"invoice_id":{"$ref":"#/components/schemas/InvoiceId","x-pii":false,"x-skillc-added":true},"user_id":{"type":"string","x-from":"user_id","x-skillc-added":true},"idempotency_key":{"type":["string","null"],"x-skillc-added":true},"request_digest":{"type":"string","x-skillc-added":true},"invoice_number":{"$ref":"#/components/schemas/InvoiceNumber","x-pii":false,"x-skillc-added":true},"customer":{"$ref":"#/components/schemas/Customer","x-pii":true,"x-skillc-added":true},"order_reference":{"type":["string","null"],"x-skillc-added":true},"issue_date":{"type":"string","format":"date","x-skillc-added":true},"service_date":{"type":"string","format":"date","x-skillc-added":true},"due_date":{"type":"string","format":"date","x-skillc-added":true},"gross_cents":{"type":"integer","format":"int64","x-skillc-added":true}}},"add_line":{"description":"Another user''s invoice gives a null invoice_id, which the table refuses.","sql":"INSERT INTO invoice_lines (invoice_id, line_number, description, quantity,\n  unit_price_cents, vat_rate)\nVALUES (\n  (SELECT invoice_id FROM invoices WHERE invoice_id = :invoice_id AND user_id = :user_id),\n  :line_number, :description, :quantity, :unit_price_cents, :vat_rate)","writes":true,"params":{"invoice_id":{"$ref":"#/components/schemas/InvoiceId","x-pii":false,"x-skillc-added":true},"user_id":{"type":"string","x-from":"user_id","x-skillc-added":true},"line_number":{"type":"integer","format":"int32","x-pii":false,"x-skillc-added":true},"description":{"type":"string","x-skillc-added":true},"quantity":{"type":"integer","format":"int32","x-skillc-added":true},"unit_price_cents":{"type":"integer","format":"int64","x-skillc-added":true},"vat_rate":{"$ref":"#/components/schemas/VatRate","x-skillc-added":true}}},"find_by_key":{"rows":"one","sql":"SELECT invoice_id, request_digest FROM invoices WHERE user_id = :user_id AND idempotency_key = :idempotency_key","writes":false,"params":{"user_id":{"type":"string","x-from":"user_id","x-skillc-added":true},"idempotency_key":{"type":"string","x-skillc-added":true}},"columns":{"invoice_id":{"$ref":"#/components/schemas/InvoiceId","x-pii":false,"x-skillc-added":true},"request_digest":{"type":"string","x-skillc-added":true}}},"find_invoice":{"rows":"one","sql":"SELECT invoice_number, customer, order_reference, issue_date, service_date, due_date,\n  api_status\nFROM invoices WHERE invoice_id = :invoice_id AND user_id = :user_id","writes":false,"params":{"invoice_id":{"$ref":"#/components/schemas/InvoiceId","x-pii":false,"x-skillc-added":true},"user_id":{"type":"string","x-from":"user_id","x-skillc-added":true}},"columns":{"invoice_number":{"$ref":"#/components/schemas/InvoiceNumber","x-pii":false,"x-skillc-added":true},"customer":{"$ref":"#/components/schemas/Customer","x-pii":true,"x-skillc-added":true},"order_reference":{"type":["string","null"],"x-skillc-added":true},"issue_date":{"type":"string","format":"date","x-skillc-added":true},"service_date":{"type":"string","format":"date","x-skillc-added":true},"due_date":{"type":"string","format":"date","x-skillc-added":true},"api_status":{"$ref":"#/components/schemas/ApiStatus","x-skillc-added":true}}},"list_lines":{"rows":"many","sql":"SELECT description, quantity, unit_price_cents, vat_rate FROM invoice_lines JOIN invoices USING (invoice_id) WHERE invoice_id = :invoice_id AND user_id = :user_id ORDER BY line_number","writes":false,"params":{"invoice_id":{"$ref":"#/components/schemas/InvoiceId","x-pii":false,"x-skillc-added":true},"user_id":{"type":"string","x-from":"user_id","x-skillc-added":true}},"columns":{"description":{"type":"string","x-skillc-added":true},"quantity":{"type":"integer","format":"int32","x-skillc-added":true},"unit_price_cents":{"type":"integer","format":"int64","x-skillc-added":true},"vat_rate":{"$ref":"#/components/schemas/VatRate","x-skillc-added":true}}},"settle_invoice":{"sql":"UPDATE invoices SET api_status = :api_status, charge_id = :charge_id WHERE invoice_id = :invoice_id AND user_id = :user_id AND api_status = ''pending''","writes":true,"params":{"api_status":{"$ref":"#/components/schemas/ApiStatus","x-skillc-added":true},"charge_id":{"type":["string","null"],"x-pii":false,"x-skillc-added":true},"invoice_id":{"$ref":"#/components/schemas/InvoiceId","x-pii":false,"x-skillc-added":true},"user_id":{"type":"string","x-from":"user_id","x-skillc-added":true}}}},"ddl":"CREATE TABLE invoice_numbers (\n    issue_year  INTEGER NOT NULL PRIMARY KEY,\n    last_number INTEGER NOT NULL\n);\n\nCREATE TABLE invoices (\n    invoice_id      TEXT NOT NULL PRIMARY KEY,\n    user_id         TEXT NOT NULL,\n    idempotency_key TEXT,\n    request_digest  TEXT NOT NULL,\n    invoice_number  TEXT NOT NULL UNIQUE,\n    -- JSON: the customer as invoiced, which later changes of address must not alter.\n    customer        TEXT NOT NULL,\n    order_reference TEXT,\n    issue_date      DATE NOT NULL,\n    service_date    DATE NOT NULL,\n    due_date        DATE NOT NULL,\n    gross_cents     BIGINT NOT NULL CHECK (gross_cents >= 0),\n    api_status      TEXT NOT NULL CHECK (api_status IN (''pending'', ''accepted'', ''rejected'')),\n    charge_id       TEXT,\n    UNIQUE (user_id, idempotency_key)\n);\n\nCREATE TABLE invoice_lines (\n    invoice_id       TEXT NOT NULL REFERENCES invoices (invoice_id),\n    line_number      INTEGER NOT NULL,\n    description      TEXT NOT NULL,\n    quantity         INTEGER NOT NULL CHECK (quantity > 0),\n    unit_price_cents BIGINT NOT NULL CHECK (unit_price_cents >= 0),\n    vat_rate         INTEGER NOT NULL,\n    PRIMARY KEY (invoice_id, line_number)\n);\n"},"purpose":"Invoicing business customers, and collecting their payments.","settings":{"payment_term_days":{"description":"Days from the issue date to the due date.","type":"integer","default":14,"minimum":0,"maximum":365},"number_prefix":{"description":"The start of every invoice number.","type":"string","default":"RE","maxLength":8,"pattern":"^[A-Z]{1,8}$"}},"upstreams":{"billing":{"operations":["sendInvoice"],"spec":"billing.yaml","document":{"openapi":"3.1.0","info":{"title":"Billing","description":"The billing service''s own document. examples/billing implements it.","version":"1.0.0"},"security":[{"token":[]}],"paths":{"/charges":{"post":{"operationId":"sendInvoice","summary":"Charge an invoice","description":"A request that repeats an Idempotency-Key gets the first charge, and no new one.","parameters":[{"name":"Idempotency-Key","in":"header","required":true,"schema":{"type":"string","minLength":1,"maxLength":128},"x-pii":false}],"requestBody":{"required":true,"content":{"application/json":{"schema":{"$ref":"#/components/schemas/NewCharge"}}}},"responses":{"201":{"description":"The invoice is charged.","content":{"application/json":{"schema":{"$ref":"#/components/schemas/Charge"}}}},"402":{"description":"The charge is declined for good.","content":{"application/json":{"schema":{"$ref":"#/components/schemas/Error"}}}},"401":{"description":"The token is missing or wrong.","content":{"application/json":{"schema":{"$ref":"#/components/schemas/Error"}}}},"409":{"description":"The key was used for another charge.","content":{"application/json":{"schema":{"$ref":"#/components/schemas/Error"}}}}}}}},"components":{"schemas":{"NewCharge":{"type":"object","required":["invoice_number","customer_name","customer_email","amount_cents","currency","due_date"],"additionalProperties":false,"properties":{"invoice_number":{"type":"string","maxLength":64,"x-pii":false},"customer_name":{"type":"string","maxLength":200,"x-pii":true},"customer_email":{"type":"string","format":"email","maxLength":254,"x-pii":true},"amount_cents":{"type":"integer","format":"int64","minimum":0},"currency":{"type":"string","enum":["EUR"]},"due_date":{"type":"string","format":"date"}}},"Charge":{"type":"object","required":["charge_id","invoice_number","amount_cents"],"properties":{"charge_id":{"type":"string","pattern":"^ch_[0-9a-f]{16}$","x-pii":false},"invoice_number":{"type":"string","maxLength":64,"x-pii":false},"amount_cents":{"type":"integer","format":"int64","minimum":0}}},"Error":{"type":"object","required":["error"],"properties":{"error":{"type":"string"}}}},"securitySchemes":{"token":{"type":"http","scheme":"bearer"}}}}}}},"security":[{"skillcBearer":["create_invoice"]}],"paths":{"/invoices":{"post":{"operationId":"createInvoice","summary":"Create an invoice","description":"Issues a new invoice to a business customer and has it charged. Give net prices in euros; the number, VAT and totals are computed. Send an Idempotency-Key so that repeating the call cannot invoice the customer twice.","parameters":[{"name":"Idempotency-Key","in":"header","description":"A new unique text for each invoice, such as a UUID, and the same one for each retry.","schema":{"type":"string","minLength":1,"maxLength":128,"pattern":"^[A-Za-z0-9._:-]+$"},"example":"order-2026-0815"}],"requestBody":{"required":true,"content":{"application/json":{"schema":{"$ref":"#/components/schemas/NewInvoice"},"example":{"customer":{"name":"Muster Maschinenbau GmbH","email":"buchhaltung@muster.example","vat_id":"DE123456789","address":{"street":"Königstraße 12","postal_code":"70173","city":"Stuttgart","country":"DE"}},"lines":[{"description":"Wartung der Förderanlage","quantity":3,"unit_price":120.5,"vat_rate":19},{"description":"Betriebshandbuch","quantity":1,"unit_price":39.9,"vat_rate":7}],"order_reference":"B-4711"}}}},"responses":{"201":{"description":"The invoice is stored. A retry with the same key gives the same invoice.","content":{"application/json":{"schema":{"$ref":"#/components/schemas/Invoice"}}},"links":{"read":{"operationId":"getInvoice","parameters":{"invoice_id":"$response.body#/invoice_id"}},"retry":{"operationId":"retryBilling","parameters":{"invoice_id":"$response.body#/invoice_id"}}}},"409":{"description":"The Idempotency-Key was already used for a different invoice.","content":{"application/json":{"schema":{"$ref":"#/components/schemas/Failure"}}}},"400":{"$ref":"#/components/responses/Skillc400"},"401":{"$ref":"#/components/responses/Skillc401"},"403":{"$ref":"#/components/responses/Skillc403"},"404":{"$ref":"#/components/responses/Skillc404"},"413":{"$ref":"#/components/responses/Skillc413"},"415":{"$ref":"#/components/responses/Skillc415"},"422":{"$ref":"#/components/responses/Skillc422"},"429":{"$ref":"#/components/responses/Skillc429"},"500":{"$ref":"#/components/responses/Skillc500"},"501":{"$ref":"#/components/responses/Skillc501"},"502":{"$ref":"#/components/responses/Skillc502"},"503":{"$ref":"#/components/responses/Skillc503"},"504":{"$ref":"#/components/responses/Skillc504"}},"x-effects":["find_by_key","next_number","add_invoice","add_line","find_invoice","list_lines","billing.sendInvoice","settle_invoice"],"x-timeout":15,"security":[{"skillcBearer":["create_invoice"]}]}},"/invoices/{invoice_id}":{"parameters":[{"$ref":"#/components/parameters/InvoiceId"}],"get":{"operationId":"getInvoice","summary":"Read an invoice","description":"Returns an invoice that this user created, with its totals and billing status.","responses":{"200":{"description":"The invoice.","content":{"application/json":{"schema":{"$ref":"#/components/schemas/Invoice"}}}},"404":{"$ref":"#/components/responses/NoSuchInvoiceOrSkillc"},"400":{"$ref":"#/components/responses/Skillc400"},"401":{"$ref":"#/components/responses/Skillc401"},"403":{"$ref":"#/components/responses/Skillc403"},"422":{"$ref":"#/components/responses/Skillc422"},"429":{"$ref":"#/components/responses/Skillc429"},"500":{"$ref":"#/components/responses/Skillc500"},"501":{"$ref":"#/components/responses/Skillc501"},"502":{"$ref":"#/components/responses/Skillc502"},"503":{"$ref":"#/components/responses/Skillc503"},"504":{"$ref":"#/components/responses/Skillc504"}},"x-effects":["find_invoice","list_lines"],"security":[{"skillcBearer":["create_invoice"]}]}},"/invoices/{invoice_id}/billing":{"parameters":[{"$ref":"#/components/parameters/InvoiceId"}],"post":{"operationId":"retryBilling","summary":"Complete a pending invoice","description":"Hands an invoice whose api_status is pending to the billing service again. It is safe to repeat: an invoice is never charged twice, and any other invoice is returned unchanged.","responses":{"200":{"description":"The invoice, with its billing status after this attempt.","content":{"application/json":{"schema":{"$ref":"#/components/schemas/Invoice"}}}},"404":{"$ref":"#/components/responses/NoSuchInvoiceOrSkillc"},"400":{"$ref":"#/components/responses/Skillc400"},"401":{"$ref":"#/components/responses/Skillc401"},"403":{"$ref":"#/components/responses/Skillc403"},"422":{"$ref":"#/components/responses/Skillc422"},"429":{"$ref":"#/components/responses/Skillc429"},"500":{"$ref":"#/components/responses/Skillc500"},"501":{"$ref":"#/components/responses/Skillc501"},"502":{"$ref":"#/components/responses/Skillc502"},"503":{"$ref":"#/components/responses/Skillc503"},"504":{"$ref":"#/components/responses/Skillc504"}},"x-effects":["find_invoice","list_lines","billing.sendInvoice","settle_invoice"],"x-timeout":15,"security":[{"skillcBearer":["create_invoice"]}]}}},"components":{"schemas":{"NewInvoice":{"type":"object","required":["customer","lines"],"additionalProperties":false,"properties":{"customer":{"$ref":"#/components/schemas/Customer"},"lines":{"description":"What is charged for (Positionen).","type":"array","minItems":1,"maxItems":100,"items":{"$ref":"#/components/schemas/Line"}},"order_reference":{"$ref":"#/components/schemas/Text","description":"The customer''s own order number (Bestellnummer)."},"service_date":{"description":"When the goods or services were supplied (Leistungsdatum). Today, if left out.","type":"string","format":"date"}}},"Invoice":{"type":"object","required":["invoice_id","invoice_number","api_status","customer","lines","issue_date","service_date","due_date","currency","net_total","vat","vat_total","gross_total"],"additionalProperties":false,"properties":{"invoice_id":{"$ref":"#/components/schemas/InvoiceId"},"invoice_number":{"$ref":"#/components/schemas/InvoiceNumber"},"api_status":{"$ref":"#/components/schemas/ApiStatus"},"customer":{"$ref":"#/components/schemas/Customer"},"lines":{"type":"array","minItems":1,"maxItems":100,"items":{"$ref":"#/components/schemas/Line"}},"order_reference":{"$ref":"#/components/schemas/Text"},"issue_date":{"description":"Rechnungsdatum.","type":"string","format":"date"},"service_date":{"description":"Leistungsdatum.","type":"string","format":"date"},"due_date":{"description":"When payment is due.","type":"string","format":"date"},"currency":{"type":"string","const":"EUR"},"net_total":{"$ref":"#/components/schemas/Amount"},"vat":{"description":"One entry for each VAT rate in use, highest first.","type":"array","minItems":1,"maxItems":3,"items":{"$ref":"#/components/schemas/VatShare"}},"vat_total":{"$ref":"#/components/schemas/Amount"},"gross_total":{"$ref":"#/components/schemas/Amount"}}},"Customer":{"description":"The business that receives the invoice.","type":"object","required":["name","email","address"],"additionalProperties":false,"properties":{"name":{"$ref":"#/components/schemas/Text","description":"The registered name, with its legal form."},"email":{"description":"Where the invoice is sent.","type":"string","format":"email","maxLength":254,"examples":["buchhaltung@muster.example"],"x-subject":true},"vat_id":{"description":"The VAT number (USt-IdNr. or UID), without spaces or punctuation.","type":"string","maxLength":12,"pattern":"^(DE[0-9]{9}|ATU[0-9]{8}|CHE[0-9]{9})$","examples":["DE123456789"]},"address":{"$ref":"#/components/schemas/Address"}},"x-pii":true},"Address":{"type":"object","required":["street","postal_code","city","country"],"additionalProperties":false,"properties":{"street":{"$ref":"#/components/schemas/Text"},"postal_code":{"type":"string","maxLength":5,"pattern":"^[0-9]{4,5}$","examples":["70173"]},"city":{"$ref":"#/components/schemas/Text"},"country":{"type":"string","enum":["DE","AT","CH"]}}},"Line":{"type":"object","required":["description","quantity","unit_price","vat_rate"],"additionalProperties":false,"properties":{"description":{"$ref":"#/components/schemas/Text"},"quantity":{"type":"integer","minimum":1,"maximum":10000,"examples":[3]},"unit_price":{"description":"The net price of one unit, in euros.","type":"number","minimum":0,"maximum":1000000,"multipleOf":0.01,"examples":[120.5]},"vat_rate":{"$ref":"#/components/schemas/VatRate"}}},"VatShare":{"type":"object","required":["vat_rate","net","vat"],"additionalProperties":false,"properties":{"vat_rate":{"$ref":"#/components/schemas/VatRate"},"net":{"$ref":"#/components/schemas/Amount"},"vat":{"$ref":"#/components/schemas/Amount"}}},"VatRate":{"description":"German VAT (Umsatzsteuer) in percent. 19 is standard, 7 reduced and 0 exempt.","type":"integer","enum":[19,7,0]},"Amount":{"description":"Euros, exact to the cent.","type":"number","minimum":0,"maximum":1190000000000,"multipleOf":0.01},"ApiStatus":{"description":"What the billing service said. accepted: the customer is charged. rejected: it refused this invoice for good. pending: it could not be reached; call retryBilling later.","type":"string","enum":["accepted","pending","rejected"]},"InvoiceId":{"type":"string","format":"uuid","examples":["3fa85f64-5717-4562-b3fc-2c963f66afa6"],"x-pii":false},"InvoiceNumber":{"description":"The consecutive number that is printed on the invoice (Rechnungsnummer).","type":"string","maxLength":24,"pattern":"^[A-Z]{1,8}-[0-9]{4}-[0-9]{6,10}$","examples":["RE-2026-000042"],"x-pii":false},"Text":{"description":"One line of text.","type":"string","minLength":1,"maxLength":200,"pattern":"^[^\\x00-\\x1f\\x7f]*$"},"Failure":{"type":"object","required":["code","message"],"additionalProperties":false,"properties":{"code":{"type":"string","enum":["idempotency_key_reused","invoice_not_found"]},"message":{"type":"string","maxLength":200}}},"SkillcProblem":{"type":"object","description":"An error from skillc itself (RFC 9457).","required":["title","status","code","detail","call_id"],"properties":{"title":{"type":"string"},"status":{"type":"integer"},"code":{"type":"string","enum":["malformed_request","unauthenticated","forbidden","not_found","method_not_allowed","call_in_progress","outcome_unknown","too_large","unsupported_media_type","validation_failed","idempotency_key_reused","rate_limited","handler_failed","invalid_response","not_implemented","upstream_failed","upstream_contract_violation","unavailable","timeout"]},"detail":{"type":"string"},"call_id":{"type":"string"},"errors":{"type":"array","items":{"type":"object","required":["location","rule","message"],"properties":{"location":{"type":"string"},"rule":{"type":"string"},"message":{"type":"string"}}}}},"x-skillc-added":true}},"responses":{"NoSuchInvoice":{"description":"This user has no invoice with that id.","content":{"application/json":{"schema":{"$ref":"#/components/schemas/Failure"}}}},"Skillc400":{"description":"`malformed_request`: The request cannot be read.","content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"Skillc401":{"description":"`unauthenticated`: The request has no valid credentials.","headers":{"WWW-Authenticate":{"schema":{"type":"string"}}},"content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"Skillc403":{"description":"`forbidden`: The caller lacks a scope that this operation needs.","headers":{"WWW-Authenticate":{"schema":{"type":"string"}}},"content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"Skillc404":{"description":"`not_found`: There is no such skill or path.","content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"Skillc413":{"description":"`too_large`: The body is too large.","content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"Skillc415":{"description":"`unsupported_media_type`: The operation does not take this media type.","content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"Skillc422":{"description":"`validation_failed`: The request does not fit the spec. `idempotency_key_reused`: The idempotency key was used for another request.","content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"Skillc429":{"description":"`rate_limited`: The caller has made too many calls.","headers":{"Retry-After":{"schema":{"type":"string"}}},"content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"Skillc500":{"description":"`handler_failed`: The skill failed. `invalid_response`: The skill''s answer did not fit the spec and was withheld.","content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"Skillc501":{"description":"`not_implemented`: The operation is not implemented yet.","content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"Skillc502":{"description":"`upstream_failed`: A service that the skill needs failed. `upstream_contract_violation`: A service that the skill needs broke its contract.","content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"Skillc503":{"description":"`unavailable`: The skill is unavailable for now.","headers":{"Retry-After":{"schema":{"type":"string"}}},"content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"Skillc504":{"description":"`timeout`: The skill did not answer in time.","content":{"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"x-skillc-added":true},"NoSuchInvoiceOrSkillc":{"description":"This user has no invoice with that id.","content":{"application/json":{"schema":{"$ref":"#/components/schemas/Failure"}},"application/problem+json":{"schema":{"$ref":"#/components/schemas/SkillcProblem"}}},"headers":{"WWW-Authenticate":{"schema":{"type":"string"}},"Retry-After":{"schema":{"type":"string"}}},"x-skillc-authored":{"$ref":"#/components/responses/NoSuchInvoice"}}},"parameters":{"InvoiceId":{"name":"invoice_id","in":"path","description":"The invoice_id that createInvoice returned.","required":true,"schema":{"$ref":"#/components/schemas/InvoiceId"}}},"securitySchemes":{"skillcBearer":{"type":"http","scheme":"bearer","description":"A key or a token for the gateway."}}}}','15e9209815744c44e08806cb313cf60428a29fbcccbda067398cbc92f925f418',1);
INSERT INTO "skills" VALUES('create_invoice',99,'{}','without a bundle',0);
CREATE UNIQUE INDEX skillc_one_row_a_version ON skills (skill_id, version);
CREATE UNIQUE INDEX skillc_one_active_version ON skills (skill_id) WHERE active_flag;
CREATE INDEX skillc_history_by_skill ON skillc_history (skill_id, id);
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
CREATE TRIGGER skillc_no_update_of_history BEFORE UPDATE ON skillc_history BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_history are never changed or deleted');
END;
CREATE TRIGGER skillc_no_delete_of_history BEFORE DELETE ON skillc_history BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_history are never changed or deleted');
END;
CREATE UNIQUE INDEX skillc_log_by_writer ON skillc_log (writer, number);
CREATE INDEX skillc_log_by_call ON skillc_log (call_id, part);
CREATE INDEX skillc_log_by_time ON skillc_log (time);
CREATE INDEX skillc_log_as_logged ON skillc_log (logged_at);
CREATE INDEX skillc_log_of_staging ON skillc_log (skill_id, version, time) WHERE read_only;
CREATE INDEX skillc_log_by_trace ON skillc_log (trace_id) WHERE trace_id IS NOT NULL;
CREATE INDEX skillc_log_by_subject ON skillc_log (subject) WHERE subject IS NOT NULL;
CREATE VIEW skillc_calls AS
SELECT call_id, time, user_id, skill_id, version, code_hash, operation, status,
    duration_us / 1000.0 AS duration_ms, read_only, input, output, error,
    CASE WHEN part = 'end' THEN actions ELSE (
        SELECT json_group_array(json(value)) FROM (
            SELECT value, max(printf('%s %20d', step.writer, step.number))
            FROM skillc_log AS step, json_each(step.actions)
            WHERE step.call_id = entry.call_id AND step.part IN ('start', 'action')
            GROUP BY CAST(key AS INTEGER) ORDER BY CAST(key AS INTEGER)
        )
    ) END AS actions,
    logged_at, key_id, client_id, trace_id, traceparent, replay_of,
    coalesce(call_count, 1) AS call_count, parent_call_id
FROM skillc_log AS entry
WHERE part = 'end' OR part = 'start' AND NOT EXISTS (
    SELECT 1 FROM skillc_log AS later
    WHERE later.call_id = entry.call_id AND later.part IN ('start', 'end') AND (
        later.part = 'end' OR (later.writer, later.number) > (entry.writer, entry.number)
    )
);
CREATE TRIGGER skillc_check_withdrawal BEFORE DELETE ON skillc_approvals BEGIN
    SELECT RAISE(
        ABORT, 'skillc: approvals are never changed or deleted; run skillc approve --withdraw'
    )
    WHERE 'withdrawn' IS NOT (
        SELECT event FROM skillc_history
        WHERE (skill_id, version, actor) = (OLD.skill_id, OLD.version, OLD.approved_by)
            AND event IN ('approved', 'withdrawn')
        ORDER BY id DESC LIMIT 1
    );
END;
CREATE TRIGGER skillc_record_key_delete AFTER DELETE ON skillc_keys BEGIN
    INSERT INTO skillc_history (skill_id, version, event, actor, note, detail)
    VALUES (
        '', 0, 'key_deleted',
        (SELECT actor FROM skillc_author), (SELECT note FROM skillc_author),
        json_object(
            'key_id', OLD.key_id, 'user_id', OLD.user_id, 'scopes', json(OLD.scopes),
            'created_at', OLD.created_at, 'expires_at', OLD.expires_at,
            'revoked_at', OLD.revoked_at, 'claims', json(OLD.claims), 'rate_limit', OLD.rate_limit
        )
    );
END;
CREATE TRIGGER skillc_no_update_of_log BEFORE UPDATE ON skillc_log BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_log are never changed or deleted');
END;
CREATE TRIGGER skillc_no_update_of_commits BEFORE UPDATE ON skillc_commits BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_commits are never changed or deleted');
END;
CREATE TRIGGER skillc_no_update_of_signatures BEFORE UPDATE ON skillc_signatures BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_signatures are never changed or deleted');
END;
CREATE TRIGGER skillc_no_update_of_checks BEFORE UPDATE ON skillc_checks BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_checks are never changed or deleted');
END;
CREATE TRIGGER skillc_no_delete_of_checks BEFORE DELETE ON skillc_checks BEGIN
    SELECT RAISE(ABORT, 'skillc: rows of skillc_checks are never changed or deleted');
END;
CREATE INDEX skillc_rate_limits_by_expiry ON skillc_rate_limits (expires_at);
CREATE INDEX skillc_idempotency_by_expiry ON skillc_idempotency (expires_at);
CREATE INDEX skillc_shadow_runs_by_end ON skillc_shadow_runs (ends_at);
CREATE INDEX skillc_log_by_skill ON skillc_log (skill_id, time);
CREATE TRIGGER skillc_check_rejection BEFORE UPDATE ON skills
WHEN NEW.active_flag > OLD.active_flag BEGIN
    SELECT RAISE(ABORT, 'skillc: this version was rejected; release a new one')
    FROM skillc_history
    WHERE (skill_id, version, event) = (NEW.skill_id, NEW.version, 'rejected');
END;
CREATE TRIGGER skillc_record_approval AFTER INSERT ON skillc_approvals BEGIN
    INSERT INTO skillc_history (skill_id, version, event, actor, note, detail)
    VALUES (
        NEW.skill_id, NEW.version, 'approved', NEW.approved_by, (SELECT note FROM skillc_author),
        json_object('digest', NEW.digest, 'approved_at', NEW.approved_at)
    );
END;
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
COMMIT;
