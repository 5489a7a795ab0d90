//! Errors in the form of Kubernetes' `Status`, which kubectl reads.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use pinnace_admission::Rejection;
use pinnace_crds::Kind;
use serde_json::{Value, json};

pub(crate) type Result<T> = std::result::Result<T, ApiError>;

#[derive(Debug)]
pub(crate) struct ApiError {
    code: StatusCode,
    reason: &'static str,
    pub message: String,
    details: Value,
}

fn resource(kind: Kind, name: &str) -> String {
    let group = if kind.is_core() { String::new() } else { format!(".{}", kind.group()) };
    format!("{}{group} {name:?}", kind.plural())
}

impl ApiError {
    fn new(code: StatusCode, reason: &'static str, message: impl ToString) -> Self {
        Self { code, reason, message: message.to_string(), details: json!({}) }
    }

    fn about(self, kind: Kind, name: &str) -> Self {
        Self { details: json!({"group": kind.group(), "kind": kind.plural(), "name": name}), ..self }
    }

    pub(crate) fn unauthorized(message: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "Unauthorized", message)
    }

    pub(crate) fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "Forbidden", message)
    }

    pub(crate) fn missing(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", message)
    }

    pub(crate) fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub(crate) fn no_route() -> Self {
        Self::missing("the server could not find the requested resource")
    }

    pub(crate) fn not_found(kind: Kind, name: &str) -> Self {
        Self::missing(format!("{} not found", resource(kind, name))).about(kind, name)
    }

    pub(crate) fn exists(kind: Kind, name: &str) -> Self {
        Self::new(StatusCode::CONFLICT, "AlreadyExists", format!("{} already exists", resource(kind, name)))
            .about(kind, name)
    }

    pub(crate) fn conflict(kind: Kind, name: &str, why: &str) -> Self {
        Self::new(
            StatusCode::CONFLICT,
            "Conflict",
            format!("Operation cannot be fulfilled on {}: {why}", resource(kind, name)),
        )
        .about(kind, name)
    }

    pub(crate) fn refused(message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, "Conflict", message)
    }

    pub(crate) fn not_allowed(message: impl ToString) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", message)
    }

    pub(crate) fn unsupported_type(message: impl ToString) -> Self {
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "UnsupportedMediaType", message)
    }

    pub(crate) fn too_large(message: impl ToString) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge", message)
    }

    pub(crate) fn timed_out(message: impl ToString) -> Self {
        Self::new(StatusCode::REQUEST_TIMEOUT, "Timeout", message)
    }

    pub(crate) fn busy(message: impl ToString) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", message)
    }

    pub(crate) fn status(&self) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": self.code.as_u16(), "reason": self.reason, "message": self.message, "details": self.details,
        })
    }
}

impl From<pinnace_store::Error> for ApiError {
    fn from(error: pinnace_store::Error) -> Self {
        match error {
            pinnace_store::Error::Gone(_) => Self::new(StatusCode::GONE, "Expired", error),
            pinnace_store::Error::Unstorable => Self::bad_request(error),
            pinnace_store::Error::TooLarge => Self::too_large(error),
            pinnace_store::Error::Full => {
                tracing::error!("{error}");
                Self::new(StatusCode::INSUFFICIENT_STORAGE, "InsufficientStorage", error)
            }
            _ => {
                tracing::error!("cannot answer an admin: {error}");
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", error)
            }
        }
    }
}

impl From<Rejection> for ApiError {
    fn from(rejection: Rejection) -> Self {
        let message = rejection.to_string();
        match rejection {
            Rejection::Malformed(_) => Self::bad_request(message),
            Rejection::TooLarge(_) => Self::too_large(message),
            Rejection::Conflict { kind, name, why } => Self::conflict(kind, &name, &why),
            Rejection::Store(error) => error.into(),
            Rejection::Invalid { kind, name, errors } => {
                let causes = errors.iter().map(
                    |error| json!({"reason": "FieldValueInvalid", "field": error.path, "message": error.message}),
                );
                Self {
                    details: json!({"group": kind.group(), "kind": kind.name(), "name": name, "causes": Vec::from_iter(causes)}),
                    ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", message)
                }
            }
        }
    }
}

impl From<pinnace_authority::Error> for ApiError {
    fn from(error: pinnace_authority::Error) -> Self {
        match error {
            pinnace_authority::Error::Store(error) => error.into(),
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", error),
        }
    }
}

impl From<pinnace_overview::Error> for ApiError {
    fn from(error: pinnace_overview::Error) -> Self {
        match error {
            pinnace_overview::Error::Store(error) => error.into(),
            pinnace_overview::Error::NotFound(why) => Self::missing(why),
            pinnace_overview::Error::Ambiguous(why) => Self::refused(why),
        }
    }
}

/// Only for values that are already known to have the right shape.
impl From<serde_json::Error> for ApiError {
    fn from(_: serde_json::Error) -> Self {
        pinnace_store::Error::Corrupt("value").into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.code, Json(self.status())).into_response()
    }
}
