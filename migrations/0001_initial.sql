-- The first schema. Times are milliseconds since the epoch, and ids compare byte by byte.
-- SQL never looks inside an event: whatever is queried is a column.

CREATE TABLE roost_sessions (
    version    bigint NOT NULL,
    created_ms bigint NOT NULL,
    updated_ms bigint NOT NULL,
    due_ms     bigint,
    -- Indexed in place of updated_ms, so that most commits leave every index as it is.
    updated_minute bigint GENERATED ALWAYS AS (updated_ms / 60000) STORED,
    takeovers  integer NOT NULL DEFAULT 0,
    format     smallint NOT NULL,
    in_doubt   boolean NOT NULL,
    tenant     text COLLATE "C" NOT NULL,
    session    text COLLATE "C" NOT NULL,
    agent      text COLLATE "C" NOT NULL,
    user_id    text COLLATE "C",
    head       bytea NOT NULL,
    owner      text COLLATE "C",
    run        text COLLATE "C",
    PRIMARY KEY (tenant, session)
) WITH (
    fillfactor = 80,
    -- Dead rows come from the few live sessions, so vacuum must not wait for a share of the idle ones.
    autovacuum_vacuum_scale_factor = 0.01,
    autovacuum_vacuum_threshold = 2000
);

CREATE INDEX roost_sessions_owned ON roost_sessions (owner) WHERE owner IS NOT NULL;
CREATE INDEX roost_sessions_due ON roost_sessions (agent, due_ms) WHERE owner IS NULL AND due_ms IS NOT NULL;
CREATE INDEX roost_sessions_user ON roost_sessions (tenant, user_id, session) WHERE user_id IS NOT NULL;
-- The condition always holds. It keeps the planner from using this index to look up one session.
CREATE INDEX roost_sessions_updated ON roost_sessions (tenant, updated_minute) WHERE updated_minute IS NOT NULL;

-- The chains, one row for each commit. seq is the position of its last event. For each event, seals holds
-- a 16-byte salt and a 32-byte hash, and body holds one line: "kind run data".
CREATE TABLE roost_commits (
    seq     bigint NOT NULL,
    at_ms   bigint NOT NULL,
    tenant  text COLLATE "C" NOT NULL,
    session text COLLATE "C" NOT NULL,
    seals   bytea NOT NULL,
    body    bytea NOT NULL,
    PRIMARY KEY (tenant, session, seq)
);

CREATE TABLE roost_receipts (
    tenant     text COLLATE "C" NOT NULL,
    session    text COLLATE "C" NOT NULL,
    key_digest bytea NOT NULL,
    body_hash  bytea NOT NULL,
    run        text COLLATE "C" NOT NULL,
    CONSTRAINT roost_receipts_once PRIMARY KEY (tenant, session, key_digest)
);

CREATE TABLE roost_snapshots (
    version bigint NOT NULL,
    tenant  text COLLATE "C" NOT NULL,
    session text COLLATE "C" NOT NULL,
    data    bytea NOT NULL,
    PRIMARY KEY (tenant, session),
    FOREIGN KEY (tenant, session) REFERENCES roost_sessions ON DELETE CASCADE
);

-- Business keys. They outlive the session that claimed them.
CREATE TABLE roost_claims (
    tenant     text COLLATE "C" NOT NULL,
    tool       text COLLATE "C" NOT NULL,
    key_digest bytea NOT NULL,
    claim      bytea NOT NULL,
    CONSTRAINT roost_claims_once PRIMARY KEY (tenant, tool, key_digest)
);

-- Results that arrived after their worker had lost the session, until its owner appends them.
CREATE TABLE roost_late_results (
    attempt integer NOT NULL,
    tenant  text COLLATE "C" NOT NULL,
    session text COLLATE "C" NOT NULL,
    call    text COLLATE "C" NOT NULL,
    result  bytea NOT NULL,
    PRIMARY KEY (tenant, session, call, attempt),
    FOREIGN KEY (tenant, session) REFERENCES roost_sessions ON DELETE CASCADE
);

CREATE TABLE roost_decisions (
    closed_ms bigint,
    tenant    text COLLATE "C" NOT NULL,
    id        text COLLATE "C" NOT NULL,
    session   text COLLATE "C" NOT NULL,
    status    text COLLATE "C" NOT NULL,
    opened    bytea NOT NULL,
    closed    bytea,
    -- For an approval: the version of the tool that it is for.
    bound_to  text,
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, session) REFERENCES roost_sessions ON DELETE CASCADE
);

CREATE INDEX roost_decisions_status ON roost_decisions (tenant, status, id);
CREATE INDEX roost_decisions_session ON roost_decisions (tenant, session);

-- One lease for each start of a worker, on the database's clock.
CREATE TABLE roost_workers (
    lease_ms        bigint NOT NULL,
    renewed_ms      bigint NOT NULL,
    -- Since when it has been renewing without a gap, and with which start of the server.
    steady_since_ms bigint NOT NULL,
    server_started  timestamptz NOT NULL,
    draining        boolean NOT NULL,
    lease           text COLLATE "C" PRIMARY KEY,
    name            text COLLATE "C" NOT NULL,
    url             text NOT NULL,
    agents          text[] NOT NULL,
    revision        text NOT NULL DEFAULT ''
) WITH (fillfactor = 50);

CREATE TABLE roost_keys (
    created_ms bigint NOT NULL,
    revoked_ms bigint,
    id         text COLLATE "C" PRIMARY KEY,
    digest     bytea NOT NULL UNIQUE,
    tenant     text COLLATE "C",
    name       text NOT NULL,
    roles      text[] NOT NULL
);

CREATE TABLE roost_cluster (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    secret   text NOT NULL
);
