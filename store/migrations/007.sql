-- `key_id` is the fingerprint of the key that the rows are encrypted under, or empty while they are not.
-- `scrubbed` is zero while the files may still hold rows from before that key.
-- The timelines before the revision `forgotten` are gone.
ALTER TABLE counter ADD COLUMN key_id TEXT NOT NULL DEFAULT '';
ALTER TABLE counter ADD COLUMN scrubbed BIGINT NOT NULL DEFAULT 1;
ALTER TABLE counter ADD COLUMN forgotten BIGINT NOT NULL DEFAULT 0;

-- The digests of revoked admin credentials and registration tokens. A restore keeps them out.
CREATE TABLE revocations (token TEXT NOT NULL PRIMARY KEY);

-- Zero for a row that is older than this column, until the next compaction.
ALTER TABLE departed ADD COLUMN departed_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX departed_by_time ON departed (departed_at);

-- The labels that tokens have given to Clusters.
CREATE TABLE fixed_labels (
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (namespace, name, value)
);
