-- BYTES stands for the database's own name for a binary column.

-- One row. A transaction raises `revision` first, which locks it until the commit.
-- Tombstones up to `compacted` are gone.
CREATE TABLE counter (revision BIGINT NOT NULL, compacted BIGINT NOT NULL);
INSERT INTO counter VALUES (1, 0);

-- `created`, `edited` and `relabelled` are the revisions at which the object was made, and at
-- which its body and its labels last changed. `alias` is a Cluster's client ID, and `content`
-- the digest of the files of a Bundle or a Content.
CREATE TABLE objects (
    kind TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    uid TEXT NOT NULL,
    revision BIGINT NOT NULL,
    created BIGINT NOT NULL,
    edited BIGINT NOT NULL,
    relabelled BIGINT NOT NULL,
    alias TEXT NOT NULL,
    content TEXT NOT NULL,
    labels TEXT NOT NULL,
    body TEXT NOT NULL,
    status TEXT NOT NULL,
    PRIMARY KEY (kind, namespace, name)
);
CREATE INDEX objects_by_revision ON objects (kind, revision);
CREATE INDEX objects_by_alias ON objects (namespace, alias) WHERE alias <> '';

-- One bundle on one cluster. `home` is the cluster's status.namespace. `placed` and `reported`
-- are the revisions of the last write by control and by registration. `staged` is empty while
-- it equals `live`. `changes` tells an agent which deployments changed together.
CREATE TABLE deployments (
    home TEXT NOT NULL,
    name TEXT NOT NULL,
    uid TEXT NOT NULL,
    namespace TEXT NOT NULL,
    cluster TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    live TEXT NOT NULL,
    staged TEXT NOT NULL,
    removed_at BIGINT NOT NULL,
    changes TEXT NOT NULL,
    revision BIGINT NOT NULL,
    created BIGINT NOT NULL,
    placed BIGINT NOT NULL,
    reported BIGINT NOT NULL DEFAULT 0,
    reported_at BIGINT NOT NULL DEFAULT 0,
    report TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (home, name)
);
CREATE INDEX deployments_by_revision ON deployments (revision);

-- The agent that holds a Cluster. `credential` is a digest.
CREATE TABLE agents (
    home TEXT NOT NULL PRIMARY KEY,
    namespace TEXT NOT NULL,
    cluster TEXT NOT NULL,
    credential TEXT NOT NULL UNIQUE,
    revision BIGINT NOT NULL,
    enrolled BIGINT NOT NULL,
    last_seen BIGINT NOT NULL,
    report TEXT NOT NULL DEFAULT ''
);
CREATE INDEX agents_by_revision ON agents (revision);

-- The credentials of Clusters that were deleted.
CREATE TABLE revoked (credential TEXT NOT NULL PRIMARY KEY);

-- Registration tokens, by digest. A row outlives its expired object, so that a refusal can say why.
CREATE TABLE tokens (
    token TEXT NOT NULL PRIMARY KEY,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    uid TEXT NOT NULL,
    expired_at BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX tokens_by_uid ON tokens (uid);

-- The last state of a deleted row of `objects`, `deployments` or `agents`, as JSON.
CREATE TABLE tombstones (
    kind TEXT NOT NULL,
    revision BIGINT NOT NULL,
    deleted_at BIGINT NOT NULL,
    last TEXT NOT NULL
);
CREATE INDEX tombstones_by_revision ON tombstones (kind, revision);

-- Content and options, compressed with zstd, by the digest of what they unpack to.
CREATE TABLE blobs (digest TEXT NOT NULL PRIMARY KEY, packed BYTES NOT NULL);

-- The CA, the server's certificate and the admin's token.
CREATE TABLE keys (name TEXT NOT NULL PRIMARY KEY, value TEXT NOT NULL);
