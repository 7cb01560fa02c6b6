-- What has gone wrong, by kind and by the rule or resource that it is about. The rest tells of the latest case.
CREATE TABLE troubles (
    kind    TEXT NOT NULL,
    subject TEXT NOT NULL,
    -- How many cases the owner has not been told of, and when the first of those was.
    untold  INTEGER NOT NULL,
    since   INTEGER NOT NULL,
    -- When the owner was last told, and how long it must then be until the next time.
    told    INTEGER NOT NULL DEFAULT 0,
    gap     INTEGER NOT NULL DEFAULT 0,
    latest  INTEGER NOT NULL,
    job     BLOB,
    event   BLOB,
    why     TEXT NOT NULL,
    PRIMARY KEY (kind, subject)
) STRICT;

CREATE INDEX jobs_expiring ON jobs (expires) WHERE state = 'paused' AND expires IS NOT NULL;

-- The flow whose step a job is.
ALTER TABLE jobs ADD COLUMN flow TEXT;

-- In billionths of a dollar.
ALTER TABLE spending ADD COLUMN cost INTEGER NOT NULL DEFAULT 0;

-- A flow is `running`, `waiting`, `done`, `cancelled` or `dead`. It takes its next turn when it is `due`.
CREATE TABLE flows (
    seq       INTEGER PRIMARY KEY,
    id        TEXT NOT NULL UNIQUE,
    rule      TEXT NOT NULL,
    -- The latest of its events.
    event     BLOB NOT NULL,
    state     TEXT NOT NULL,
    -- Goes up with each change, so that a turn commits only on what it has read.
    version   INTEGER NOT NULL DEFAULT 0,
    created   INTEGER NOT NULL,
    due       INTEGER,
    finished  INTEGER,
    -- The job, or the key of the signal, that its present step waits for.
    job       BLOB,
    signal    TEXT,
    singleton TEXT,
    -- A digest of the `wait.for` and `cancelOn` under which its keys were made.
    listeners TEXT NOT NULL,
    error     TEXT,
    -- About how much memory its events and results take when they are read.
    weight    INTEGER NOT NULL,
    -- The owner's answer or a counter's sum, for the present step.
    inbox     TEXT,
    progress  TEXT NOT NULL,
    spec      TEXT NOT NULL
) STRICT;

CREATE INDEX flows_due ON flows (due) WHERE due IS NOT NULL;
CREATE INDEX flows_due_by_rule ON flows (rule, due) WHERE due IS NOT NULL;
CREATE INDEX flows_by_signal ON flows (signal) WHERE signal IS NOT NULL;
CREATE INDEX flows_open ON flows (rule, listeners) WHERE state != 'done' AND state != 'cancelled';
CREATE INDEX flows_singleton ON flows (singleton) WHERE singleton IS NOT NULL AND finished IS NULL;

-- The events that `started`, `resumed` or `ended` a flow. `item` is -1 for a whole event.
CREATE TABLE flow_events (
    flow  TEXT NOT NULL,
    event BLOB NOT NULL,
    item  INTEGER NOT NULL,
    role  TEXT NOT NULL,
    PRIMARY KEY (flow, event, item, role)
) STRICT, WITHOUT ROWID;

CREATE INDEX flows_of_event ON flow_events (event);

-- The signals that end a flow.
CREATE TABLE cancel_keys (
    flow TEXT NOT NULL,
    key  TEXT NOT NULL,
    PRIMARY KEY (flow, key)
) STRICT, WITHOUT ROWID;

CREATE INDEX cancel_keys_by_key ON cancel_keys (key);

-- Events that fit a `wait.for` or a `cancelOn`, kept for flows that come to wait for them later. `seq` is the event's.
CREATE TABLE signals (
    key   TEXT NOT NULL,
    seq   INTEGER NOT NULL,
    item  INTEGER NOT NULL,
    field TEXT,
    PRIMARY KEY (key, seq, item)
) STRICT, WITHOUT ROWID;

CREATE INDEX signals_of_event ON signals (seq);

-- What rules remember.
CREATE TABLE memory (
    key        TEXT PRIMARY KEY,
    updated    INTEGER NOT NULL,
    expires    INTEGER,
    provenance TEXT NOT NULL,
    value      TEXT NOT NULL
) STRICT;

-- The clocks of `absent`. One that has fired has no `due`.
CREATE TABLE watches (
    rule   TEXT NOT NULL,
    key    TEXT NOT NULL,
    since  INTEGER NOT NULL,
    period INTEGER NOT NULL,
    due    INTEGER,
    event  BLOB,
    frame  TEXT,
    PRIMARY KEY (rule, key)
) STRICT;

CREATE INDEX watches_due ON watches (due) WHERE due IS NOT NULL;
CREATE INDEX watches_of_event ON watches (event) WHERE event IS NOT NULL;

-- A group that is `counting` gathers events towards a `threshold`.
CREATE INDEX holds_counting ON holds (rule, key) WHERE state = 'counting';

-- Where each source stands, and how its latest fetches went.
CREATE TABLE sources (
    name          TEXT PRIMARY KEY,
    -- Goes up with each move of the cursor, so that only one node's move commits.
    version       INTEGER NOT NULL DEFAULT 0,
    success       INTEGER,
    failing_since INTEGER,
    error_time    INTEGER,
    error         TEXT,
    cursor        TEXT
) STRICT;

-- The items that a source has seen. One that was there before its first run is not `delivered`.
CREATE TABLE source_items (
    source    TEXT NOT NULL,
    key       BLOB NOT NULL,
    delivered INTEGER NOT NULL,
    seen      INTEGER NOT NULL,
    PRIMARY KEY (source, key)
) STRICT, WITHOUT ROWID;

-- What other services have named the things that jobs made, such as a thread's first message.
CREATE TABLE remote_ids (
    key     BLOB PRIMARY KEY,
    expires INTEGER NOT NULL,
    id      TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- A job's queue, target and rule, a line each. Slots are shared among the parties.
ALTER TABLE jobs ADD COLUMN party TEXT NOT NULL DEFAULT '';
UPDATE jobs SET party = kind || char(10) || char(10) || rule WHERE state != 'done';
DROP INDEX jobs_ready;
CREATE INDEX jobs_ready ON jobs (party, due) WHERE state = 'ready';

CREATE INDEX holds_due_by_rule ON holds (rule, due);
