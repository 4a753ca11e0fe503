-- Memories. A tier is (tenant, scope, owner), where owner is a session, a user or an agent.

CREATE TABLE roost_memories (
    created_ms bigint NOT NULL,
    tenant     text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    scope      text COLLATE "C" NOT NULL,
    owner      text COLLATE "C" NOT NULL,
    -- Sorts by age, and is a listing's cursor.
    position   text COLLATE "C" NOT NULL,
    -- Who wrote it: a run of a session, or else an API key.
    session    text COLLATE "C",
    run        text COLLATE "C",
    key_id     text COLLATE "C",
    -- UTF-8, since a text column cannot hold NUL.
    content    bytea NOT NULL,
    -- Not indexed: a search reads its own tier and no other, so what others hold cannot affect it.
    words      tsvector NOT NULL,
    -- A session's tier goes with the session, even when a write races the delete.
    lives_with text COLLATE "C" GENERATED ALWAYS AS (CASE WHEN scope = 'session' THEN owner END) STORED,
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, lives_with) REFERENCES roost_sessions ON DELETE CASCADE
);

CREATE INDEX roost_memories_tier ON roost_memories (tenant, scope, owner, position);
CREATE INDEX roost_memories_position ON roost_memories (tenant, position);
CREATE INDEX roost_memories_session ON roost_memories (tenant, lives_with) WHERE lives_with IS NOT NULL;
