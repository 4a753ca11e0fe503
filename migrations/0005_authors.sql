-- Whose run wrote a row that outlives its session, so that it can be erased with that user.

ALTER TABLE roost_claims ADD COLUMN user_id text COLLATE "C";
ALTER TABLE roost_memories ADD COLUMN user_id text COLLATE "C";

CREATE INDEX roost_claims_user ON roost_claims (tenant, user_id) WHERE user_id IS NOT NULL;
CREATE INDEX roost_memories_user ON roost_memories (tenant, user_id) WHERE scope = 'shared';
