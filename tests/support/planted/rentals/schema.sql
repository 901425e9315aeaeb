CREATE TABLE tools (
    id    integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name  text NOT NULL,
    owned integer NOT NULL,
    free  integer NOT NULL CHECK (free >= 0)
);

CREATE TABLE rentals (
    id           integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    renter       uuid NOT NULL DEFAULT auth.uid(),
    request_key  text NOT NULL,
    tool         integer NOT NULL REFERENCES tools,
    site         text NOT NULL,
    delivered    boolean NOT NULL DEFAULT true,
    deposit      text NOT NULL DEFAULT 'pending',
    reference    uuid NOT NULL DEFAULT gen_random_uuid(),
    revision     integer NOT NULL DEFAULT 1,
    created_at   timestamptz NOT NULL DEFAULT now(),
    cancelled_at timestamptz,
    UNIQUE (renter, request_key)
);

ALTER TABLE rentals ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON rentals USING (renter = (SELECT auth.uid()));
