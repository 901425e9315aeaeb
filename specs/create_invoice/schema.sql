CREATE TABLE invoice_numbers (
    issue_year  INTEGER NOT NULL PRIMARY KEY,
    last_number INTEGER NOT NULL
);

CREATE TABLE invoices (
    invoice_id      TEXT NOT NULL PRIMARY KEY,
    user_id         TEXT NOT NULL,
    idempotency_key TEXT,
    request_digest  TEXT NOT NULL,
    invoice_number  TEXT NOT NULL UNIQUE,
    -- JSON: the customer as invoiced, which later changes of address must not alter.
    customer        TEXT NOT NULL,
    order_reference TEXT,
    issue_date      DATE NOT NULL,
    service_date    DATE NOT NULL,
    due_date        DATE NOT NULL,
    gross_cents     BIGINT NOT NULL CHECK (gross_cents >= 0),
    api_status      TEXT NOT NULL CHECK (api_status IN ('pending', 'accepted', 'rejected')),
    charge_id       TEXT,
    UNIQUE (user_id, idempotency_key)
);

CREATE TABLE invoice_lines (
    invoice_id       TEXT NOT NULL REFERENCES invoices (invoice_id),
    line_number      INTEGER NOT NULL,
    description      TEXT NOT NULL,
    quantity         INTEGER NOT NULL CHECK (quantity > 0),
    unit_price_cents BIGINT NOT NULL CHECK (unit_price_cents >= 0),
    vat_rate         INTEGER NOT NULL,
    PRIMARY KEY (invoice_id, line_number)
);
