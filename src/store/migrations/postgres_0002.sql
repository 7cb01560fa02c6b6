-- The same as sqlite_0002.sql.

CREATE TABLE troubles (
    kind    TEXT NOT NULL,
    subject TEXT NOT NULL,
    untold  BIGINT NOT NULL,
    since   BIGINT NOT NULL,
    told    BIGINT NOT NULL DEFAULT 0,
    gap     BIGINT NOT NULL DEFAULT 0,
    latest  BIGINT NOT NULL,
    job     BYTEA,
    event   BYTEA,
    why     TEXT NOT NULL,
    PRIMARY KEY (kind, subject)
);

CREATE INDEX jobs_expiring ON jobs (expires) WHERE state = 'paused' AND expires IS NOT NULL;
