-- Why the staged version lacks the cluster's values, if it does, as JSON.
ALTER TABLE deployments ADD COLUMN hold TEXT NOT NULL DEFAULT '';
