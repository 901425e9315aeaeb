CREATE TABLE boards (
    id         TEXT NOT NULL PRIMARY KEY,
    account    TEXT NOT NULL,
    title      TEXT NOT NULL,
    card_total INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE cards (
    id     TEXT NOT NULL PRIMARY KEY,
    board  TEXT NOT NULL REFERENCES boards (id) ON DELETE CASCADE,
    text   TEXT NOT NULL,
    points INTEGER NOT NULL,
    votes  INTEGER NOT NULL DEFAULT 0
);
