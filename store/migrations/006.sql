-- Named credentials for the admin listener. `token` is a digest, and `namespaces` a JSON list that is empty for all.
CREATE TABLE credentials (
    name TEXT NOT NULL PRIMARY KEY,
    token TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    namespaces TEXT NOT NULL,
    issuer TEXT NOT NULL,
    issued_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- Who changed what. A row is written in the transaction that makes the change, and `place` is its order in that.
CREATE TABLE audit (
    revision BIGINT NOT NULL,
    place BIGINT NOT NULL,
    happened BIGINT NOT NULL,
    actor TEXT NOT NULL,
    source TEXT NOT NULL,
    action TEXT NOT NULL,
    kind TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (revision, place)
);
CREATE INDEX audit_by_object ON audit (name);
CREATE INDEX audit_by_time ON audit (happened);

-- What the upstream has noticed. A repeat of a `topic` counts up, so a cluster that flaps takes no more room.
CREATE TABLE events (
    name TEXT NOT NULL,
    namespace TEXT NOT NULL,
    kind TEXT NOT NULL,
    topic TEXT NOT NULL,
    reason TEXT NOT NULL,
    warning BIGINT NOT NULL,
    message TEXT NOT NULL,
    began BIGINT NOT NULL,
    happened BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    times BIGINT NOT NULL,
    PRIMARY KEY (name, namespace, kind, topic)
);
