-- `source` is the bundle's namespace where that is not the cluster's. `course` says what the deployment waits for,
-- and when it had its turn in a rollout, as JSON.
ALTER TABLE deployments ADD COLUMN source TEXT NOT NULL DEFAULT '';
ALTER TABLE deployments ADD COLUMN course TEXT NOT NULL DEFAULT '';

-- What the leader is asked to do about a Bundle or a GitRepo. It deletes the row in the transaction that does it.
CREATE TABLE instructions (
    kind TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    verb TEXT NOT NULL,
    revision BIGINT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (kind, namespace, name, verb)
);
