CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TABLE authors (
    id int PRIMARY KEY,
    uid uuid NOT NULL,
    name varchar(80) NOT NULL,
    bio text,
    born date,
    mood mood NOT NULL DEFAULT 'calm',
    mentor_id int,
    "lastSeen" timestamp(3),
    settings jsonb NOT NULL DEFAULT '{}'
);
CREATE TABLE books (
    id bigint PRIMARY KEY,
    author_id int NOT NULL,
    title text NOT NULL,
    pages integer NOT NULL,
    price numeric(8, 2) NOT NULL,
    state text NOT NULL CHECK (state IN ('draft', 'out')),
    tags text[] NOT NULL DEFAULT '{}',
    cover bytea,
    weight real,
    signed boolean NOT NULL DEFAULT false,
    added timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE reviews (
    id int PRIMARY KEY,
    book_id bigint NOT NULL,
    author_id int,
    stars smallint NOT NULL,
    score double precision,
    took interval,
    body text
);
CREATE VIEW shelf (book, writer) AS
    SELECT b.title, a.name, a.mood FROM books b LEFT JOIN authors a ON a.id = b.author_id;
