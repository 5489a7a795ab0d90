-- `enrolled` is now the revision of the last change to anything but the report.
-- `period` is the length of the agent's polls in seconds, and `processes` tells clones apart, as JSON.
ALTER TABLE agents ADD COLUMN issued_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN period BIGINT NOT NULL DEFAULT 55;
ALTER TABLE agents ADD COLUMN processes TEXT NOT NULL DEFAULT '{}';
ALTER TABLE agents ADD COLUMN offline BIGINT NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN rotating BIGINT NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN contested BIGINT NOT NULL DEFAULT 0;

-- A credential that was revoked, rotated or replaced can still ask for its own Cluster back.
ALTER TABLE revoked ADD COLUMN namespace TEXT NOT NULL DEFAULT '';
ALTER TABLE revoked ADD COLUMN client_id TEXT NOT NULL DEFAULT '';

-- A deleted Cluster that had an agent, as JSON, so that an approval can bring it back.
CREATE TABLE departed (
    namespace TEXT NOT NULL,
    client_id TEXT NOT NULL,
    cluster TEXT NOT NULL,
    PRIMARY KEY (namespace, client_id)
);

-- The labels that an expired token fixed, as JSON.
ALTER TABLE tokens ADD COLUMN labels TEXT NOT NULL DEFAULT '{}';

-- Requests that wait for approval. `name` is their ClusterRegistration's, `sponsor` the UID of the token or
-- the Cluster that they count against, and `contests` the home of the Cluster that one is a clone of.
-- A denied one has no `expires_at`.
CREATE TABLE requests (
    credential TEXT NOT NULL PRIMARY KEY,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    sponsor TEXT NOT NULL,
    contests TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    applicant TEXT NOT NULL,
    UNIQUE (namespace, name)
);
CREATE INDEX requests_by_sponsor ON requests (sponsor);
CREATE INDEX requests_by_contest ON requests (contests);
