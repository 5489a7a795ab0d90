//! Why a request to the cluster failed.

use serde_json::Value;

use super::redact;
use crate::decide::{items, text};

/// Its text can quote the object that was sent, so show [`ApiError::explain`] instead where there is one.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("cannot reach the cluster's API server: {0}")]
    Unreachable(String),
    #[error(
        "the cluster does not serve the kind {kind} in {api_version}; its CRD is missing, or that API version has been removed"
    )]
    UnknownKind { api_version: String, kind: String },
    #[error("it keeps changing while it is being read")]
    Raced,
    #[error("{}", .0.message)]
    Refused(Box<Refusal>),
}

#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
    /// The `details` of the server's `Status`.
    pub details: Value,
    pub warnings: Vec<String>,
}

impl Refusal {
    /// The field and the message of each cause.
    pub fn causes(&self) -> impl Iterator<Item = (&str, &str)> {
        items(&self.details["causes"]).iter().map(|cause| (text(&cause["field"]), text(&cause["message"])))
    }

    /// The object does not fit its kind's schema. The server says 500, but trying again cannot help.
    pub fn is_misfit(&self) -> bool {
        self.message.contains("failed to create typed patch object")
    }
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(refusal) = self { Some(refusal.code) } else { None }
    }

    /// The object changed between two of our requests, so starting over is likely to work.
    pub fn is_race(&self) -> bool {
        matches!(self, Self::Raced) || self.code() == Some(409)
    }

    /// Whether it is about the moment, and not about the request.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::Raced => true,
            Self::UnknownKind { .. } => false,
            Self::Refused(refusal) => {
                matches!(refusal.code, 401 | 408 | 409 | 429 | 500..) && !refusal.is_misfit()
            }
        }
    }

    pub fn is_final(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.is_misfit())
    }

    /// The reason, without the values that the server echoed from these objects.
    pub fn explain(&self, objects: &[&Value]) -> String {
        let Self::Refused(refusal) = self else { return self.to_string() };
        let causes: Vec<_> = refusal.causes().take(3).map(describe_cause).collect();
        let message = match refusal.message.split_once("): ") {
            _ if refusal.code == 422 && refusal.causes().any(|(field, _)| !field.is_empty()) => {
                causes.join("; ")
            }
            Some((_, problems)) if refusal.is_misfit() => redact::without_go_values(problems),
            _ => refusal.message.clone(),
        };
        objects.iter().copied().fold(message, redact::without_secrets)
    }
}

fn describe_cause((field, message): (&str, &str)) -> String {
    let reason = redact::without_value(message);
    let remedy = if reason.contains("immutable") {
        " (give the object a new name, or delete it on the cluster)"
    } else {
        ""
    };
    if matches!(field, "" | "[]") {
        format!("{reason}{remedy}")
    } else {
        format!("{field}: {reason}{remedy}")
    }
}
