//! The columns that are encrypted: all that can hold or quote a secret.
//!
//! Names, labels, digests and times stay in clear text, since queries go by them.

pub(crate) struct Column {
    pub table: &'static str,
    pub name: &'static str,
    /// The text columns that name the row. A value does not decrypt in a row with other names.
    pub row: &'static [&'static str],
    pub is_binary: bool,
}

const fn text(table: &'static str, name: &'static str, row: &'static [&'static str]) -> Column {
    Column { table, name, row, is_binary: false }
}

pub(crate) const AUDIT_DETAIL: Column = text("audit", "detail", &["name"]);
pub(crate) const BLOB: Column = Column { is_binary: true, ..text("blobs", "packed", &["digest"]) };
pub(crate) const DEPARTED_CLUSTER: Column = text("departed", "cluster", &["namespace", "client_id"]);
pub(crate) const DEPLOYMENT_COURSE: Column = text("deployments", "course", &["home", "name"]);
pub(crate) const DEPLOYMENT_HOLD: Column = text("deployments", "hold", &["home", "name"]);
pub(crate) const DEPLOYMENT_REPORT: Column = text("deployments", "report", &["home", "name"]);
pub(crate) const EVENT_MESSAGE: Column = text("events", "message", &["name"]);
pub(crate) const INSTRUCTION_DETAIL: Column = text("instructions", "detail", &["namespace", "name"]);
pub(crate) const KEY_VALUE: Column = text("keys", "value", &["name"]);
pub(crate) const OBJECT_BODY: Column = text("objects", "body", &["kind", "namespace", "name"]);
pub(crate) const OBJECT_STATUS: Column = text("objects", "status", &["kind", "namespace", "name"]);
pub(crate) const REQUEST_APPLICANT: Column = text("requests", "applicant", &["name"]);
pub(crate) const TOMBSTONE_LAST: Column = text("tombstones", "last", &["kind"]);

/// In the order of their tables.
pub(crate) const ALL: &[Column] = &[
    AUDIT_DETAIL,
    BLOB,
    DEPARTED_CLUSTER,
    DEPLOYMENT_COURSE,
    DEPLOYMENT_HOLD,
    DEPLOYMENT_REPORT,
    EVENT_MESSAGE,
    INSTRUCTION_DETAIL,
    KEY_VALUE,
    OBJECT_BODY,
    OBJECT_STATUS,
    REQUEST_APPLICANT,
    TOMBSTONE_LAST,
];
