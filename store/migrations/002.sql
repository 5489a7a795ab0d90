-- Why the cluster's values cannot be worked out, if they cannot.
ALTER TABLE deployments ADD COLUMN fault TEXT NOT NULL DEFAULT '';
