-- Times are Unix milliseconds. Large columns come last, so that reading the others touches no overflow page.

CREATE TABLE events (
    seq     INTEGER PRIMARY KEY,
    id      BLOB NOT NULL UNIQUE,
    time    INTEGER NOT NULL,
    name    TEXT NOT NULL,
    path    TEXT,
    status  INTEGER,
    outcome TEXT NOT NULL,
    details TEXT NOT NULL,
    body    BLOB NOT NULL
) STRICT;

-- A queued job is `behind` another in its lane, `held` by its rule's concurrency, or `ready`.
CREATE TABLE jobs (
    seq           INTEGER PRIMARY KEY,
    id            BLOB NOT NULL UNIQUE,
    event         BLOB,
    rule          TEXT NOT NULL,
    action        TEXT NOT NULL,
    kind          TEXT NOT NULL,
    lane          TEXT,
    concurrency   INTEGER,
    state         TEXT NOT NULL,
    attempts      INTEGER NOT NULL DEFAULT 0,
    created       INTEGER NOT NULL,
    due           INTEGER NOT NULL,
    expires       INTEGER,
    failing_since INTEGER,
    finished      INTEGER,
    paused_on     TEXT,
    lease         INTEGER,
    lease_until   INTEGER,
    error         TEXT,
    progress      TEXT,
    output        TEXT,
    spec          TEXT NOT NULL
) STRICT;

CREATE INDEX jobs_ready ON jobs (kind, due) WHERE state = 'ready';
CREATE INDEX jobs_in_lane ON jobs (lane) WHERE lane IS NOT NULL AND finished IS NULL;
CREATE INDEX jobs_of_event ON jobs (event);
CREATE INDEX jobs_running ON jobs (rule) WHERE state = 'running';
CREATE INDEX jobs_held ON jobs (rule) WHERE state = 'held';
CREATE INDEX jobs_paused ON jobs (paused_on) WHERE state = 'paused';
CREATE INDEX jobs_heartbeats ON jobs (lane) WHERE action = 'heartbeat' AND finished IS NULL;

CREATE TABLE dedupe (
    key     BLOB PRIMARY KEY,
    expires INTEGER NOT NULL,
    -- The ids of the event or the jobs that the first sighting made, 16 bytes each.
    ids     BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (
    key     TEXT PRIMARY KEY,
    updated INTEGER NOT NULL,
    state   TEXT NOT NULL
) STRICT;

CREATE TABLE messages (
    seq     INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    time    INTEGER NOT NULL,
    message TEXT NOT NULL
) STRICT;

CREATE INDEX messages_of_session ON messages (session);

-- What each directory hook and plugin has done.
CREATE TABLE activity (
    owner      TEXT PRIMARY KEY,
    runs       INTEGER NOT NULL,
    last_run   INTEGER NOT NULL,
    last_error TEXT
) STRICT, WITHOUT ROWID;

-- Small things to remember, such as the owner's latest chat.
CREATE TABLE facts (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;
