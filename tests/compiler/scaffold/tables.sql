CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
CREATE TABLE contacts (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    user_id uuid NOT NULL DEFAULT auth.uid() REFERENCES auth.users ON DELETE CASCADE,
    name varchar(80) NOT NULL CHECK (name <> ''),
    email text UNIQUE,
    mood mood NOT NULL DEFAULT 'calm',
    nickname text DEFAULT 'none',
    calls bigint NOT NULL DEFAULT 0,
    visits positive,
    balance numeric(8, 2) NOT NULL DEFAULT 0,
    score real,
    country char(2),
    tags text[] NOT NULL DEFAULT '{}',
    extra jsonb NOT NULL DEFAULT '{}',
    more jsonb,
    photo bytea,
    born date DEFAULT now(),
    wakes time,
    pause interval,
    shout text GENERATED ALWAYS AS (upper(name)) STORED,
    words tsvector,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL
);
ALTER TABLE contacts ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON contacts USING (user_id = auth.uid());
CREATE TABLE profiles (id uuid PRIMARY KEY REFERENCES auth.users, bio text);
CREATE SCHEMA shop;
CREATE TABLE shop."Order Lines" (
    "user" text NOT NULL, "orderId" integer NOT NULL, sku text NOT NULL, "class" text, "limit" int,
    "Größe: {x}" text, model_config text, copy boolean, "yes" boolean NOT NULL DEFAULT true,
    PRIMARY KEY ("user", "orderId", sku)
);
CREATE TABLE models (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, parent bigint REFERENCES models);
CREATE TABLE counters (id serial PRIMARY KEY);
CREATE TABLE events (happened timestamptz NOT NULL, what text);
CREATE TABLE shapes (id serial PRIMARY KEY, outline polygon NOT NULL);
CREATE TABLE secrets (id serial PRIMARY KEY);
ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
CREATE TABLE shares (id serial PRIMARY KEY, giver uuid REFERENCES profiles, taker uuid REFERENCES auth.users);
CREATE VIEW names AS SELECT name FROM contacts;
