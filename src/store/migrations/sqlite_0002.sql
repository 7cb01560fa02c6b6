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
