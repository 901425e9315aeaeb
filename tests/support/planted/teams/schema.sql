CREATE TABLE teams (
    slug    TEXT NOT NULL PRIMARY KEY,
    manager TEXT NOT NULL
);

CREATE TABLE members (
    team   TEXT NOT NULL REFERENCES teams (slug),
    person TEXT NOT NULL,
    PRIMARY KEY (team, person)
);

CREATE TABLE numbers (
    series TEXT NOT NULL PRIMARY KEY,
    latest INTEGER NOT NULL
);

CREATE TABLE expenses (
    number   INTEGER NOT NULL PRIMARY KEY,
    team     TEXT NOT NULL REFERENCES teams (slug),
    claimant TEXT NOT NULL,
    purpose  TEXT NOT NULL,
    payee    TEXT NOT NULL,
    status   TEXT NOT NULL DEFAULT 'open',
    notified BOOLEAN NOT NULL DEFAULT FALSE,
    tries    INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE trail (
    actor  TEXT NOT NULL,
    action TEXT NOT NULL
);
