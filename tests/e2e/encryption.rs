//! Secrets are encrypted in the database and in backups, and revoked credentials stay revoked.
