-- Each stretch of history, from the revision that began it. One that two copies of a database share has one ID.
CREATE TABLE timelines (revision BIGINT NOT NULL PRIMARY KEY, id TEXT NOT NULL);

-- `ahead` is the last position of the agent's that this database never reached, and `restored` says that
-- nobody has approved of that yet. `evictions` has the UID of each orphan that is to be removed, by name, as JSON.
ALTER TABLE agents ADD COLUMN ahead TEXT NOT NULL DEFAULT '';
ALTER TABLE agents ADD COLUMN restored BIGINT NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN evictions TEXT NOT NULL DEFAULT '{}';
