-- Times are Unix milliseconds. Large columns come last, so that reading the others touches no overflow page.

CREATE TABLE events (
    seq     INTEGER PRIMARY KEY,
    id      BLOB NOT NULL UNIQUE,
    time    INTEGER NOT NULL,
    name    TEXT NOT NULL,
    path    TEXT,
    status  INTEGER,
    outcome TEXT NOT NULL,
    -- The event that began its chain, and for an emitted one the event that was being evaluated.
    root    BLOB,
    parent  BLOB,
    -- The ids of the rules that matched, one a line.
    rules   TEXT NOT NULL,
    reason  TEXT,
    -- Both are empty for a request that was refused before any rule.
    details TEXT NOT NULL,
    body    BLOB NOT NULL
) STRICT;

CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_of_root ON events (root) WHERE root IS NOT NULL;
CREATE INDEX events_refused ON events (seq) WHERE details = '';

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
    -- Who holds the lease.
    node          TEXT,
    error         TEXT,
    setbacks      TEXT,
    progress      TEXT,
    output        TEXT,
    spec          TEXT NOT NULL
) STRICT;

CREATE INDEX jobs_ready ON jobs (kind, due) WHERE state = 'ready';
CREATE INDEX jobs_in_lane ON jobs (lane) WHERE lane IS NOT NULL AND finished IS NULL;
CREATE INDEX jobs_of_event ON jobs (event);
CREATE INDEX jobs_running ON jobs (rule) WHERE state = 'running';
CREATE INDEX jobs_open ON jobs (state) WHERE state != 'done' AND state != 'cancelled';
CREATE INDEX jobs_held ON jobs (rule) WHERE state = 'held';
CREATE INDEX jobs_paused ON jobs (paused_on) WHERE state = 'paused';
CREATE INDEX jobs_heartbeats ON jobs (lane) WHERE action = 'heartbeat' AND finished IS NULL;

CREATE TABLE dedupe (
    key     BLOB PRIMARY KEY,
    expires INTEGER NOT NULL,
    -- A digest of the rule's `dedupe.value`.
    value   BLOB,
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

-- Events that will fire as one: an `open` batch, a `closed` one, or one that is `limited` and waits for room.
CREATE TABLE holds (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    rule      TEXT NOT NULL,
    key       TEXT,
    limit_key TEXT NOT NULL,
    state     TEXT NOT NULL,
    started   INTEGER NOT NULL,
    latest    INTEGER NOT NULL,
    events    INTEGER NOT NULL,
    due       INTEGER NOT NULL,
    -- Whether it is ready, and waits only for its rule's `during`.
    postponed INTEGER NOT NULL DEFAULT 0,
    reason    TEXT NOT NULL
) STRICT;

CREATE INDEX holds_due ON holds (due);
CREATE INDEX holds_open ON holds (rule, key) WHERE state = 'open';
CREATE INDEX holds_limited ON holds (rule, limit_key, due) WHERE state = 'limited';

-- An event's place in a hold, and afterwards the record of what became of it.
CREATE TABLE members (
    seq        INTEGER PRIMARY KEY,
    hold       INTEGER,
    event      BLOB NOT NULL,
    rule       TEXT NOT NULL,
    state      TEXT NOT NULL DEFAULT 'held',
    reason     TEXT,
    fired_with BLOB,
    -- How many agent runs it would have made alone.
    runs       INTEGER NOT NULL,
    spec       TEXT
) STRICT;

CREATE INDEX members_of_hold ON members (hold) WHERE hold IS NOT NULL;
CREATE INDEX members_of_event ON members (event);

-- One row for each firing under a limit. `estimate` stands until its run reports `tokens`.
CREATE TABLE spending (
    seq      INTEGER PRIMARY KEY,
    rule     TEXT NOT NULL,
    key      TEXT NOT NULL,
    time     INTEGER NOT NULL,
    expires  INTEGER NOT NULL,
    event    BLOB NOT NULL,
    tokens   INTEGER NOT NULL,
    estimate INTEGER NOT NULL
) STRICT;

CREATE INDEX spending_of_key ON spending (rule, key, time);
CREATE INDEX spending_of_event ON spending (event);

-- Totals by hour and rule, so that a chart never reads the history itself.
CREATE TABLE counts (
    hour  INTEGER NOT NULL,
    rule  TEXT NOT NULL,
    name  TEXT NOT NULL,
    value INTEGER NOT NULL,
    PRIMARY KEY (hour, rule, name)
) STRICT, WITHOUT ROWID;

-- What the owner has been asked: by the attempt that holds `lease`, or for a workflow that is `paused`.
CREATE TABLE questions (
    id      TEXT PRIMARY KEY,
    job     BLOB,
    lease   INTEGER,
    expires INTEGER NOT NULL,
    answer  INTEGER,
    paused  TEXT
) STRICT;
