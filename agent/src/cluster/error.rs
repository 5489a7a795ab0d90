//! Why a request to the cluster failed.

use serde_json::Value;

use super::redact;
use crate::decide::{items, text};

/// Its text can quote the object that was sent, so show [`ApiError::explain`] instead where there is one.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("cannot reach the cluster's API server: {0}")]
    Unreachable(String),
    #[error("the cluster does not serve the kind {kind} in {api_version}; is its CRD installed?")]
    UnknownKind { api_version: String, kind: String },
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

    pub fn is_final(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.is_misfit())
    }

    /// The reason, without the values of `object` that the server echoed.
    pub fn explain(&self, object: &Value) -> String {
        let Self::Refused(refusal) = self else { return self.to_string() };
        let causes: Vec<_> = refusal
            .causes()
            .take(3)
            .map(|(field, message)| format!("{field}: {}", redact::without_value(message)))
            .collect();
        let message = match refusal.message.split_once("): ") {
            _ if refusal.code == 422 && refusal.causes().any(|(field, _)| !field.is_empty()) => {
                causes.join("; ")
            }
            Some((_, problems)) if refusal.is_misfit() => redact::without_go_values(problems),
            _ => refusal.message.clone(),
        };
        redact::without_secrets(message, object)
    }
}
