//! Why a call to the upstream failed, in words that name the cause.

use pinnace_crds::Digest;

use crate::{Reason, Refusal};

/// All of these are worth retrying, though some only pass once an operator has acted.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("cannot reach the upstream at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error(
        "the certificate of the upstream at {url} is not signed by the CA in apiServerCA; a proxy may be answering while the upstream is down, the values may be another upstream's, or a publicly trusted certificate needs agentTLSMode: system-store"
    )]
    WrongCa { url: String },
    #[error(
        "the certificate of the upstream at {url} is refused: {cause}; `pinnace serve --tls-san NAME` adds a name to it"
    )]
    WrongName { url: String, cause: String },
    #[error("the upstream refused: {0}")]
    Refused(Refusal),
    #[error("the reply from {url} is not a Pinnace upstream's: {what}")]
    Garbled { url: String, what: String, status: Option<u16> },
    #[error("cannot reach the upstream at {url}: nothing has come for {seconds} seconds")]
    Silent { url: String, seconds: u64 },
    #[error("the content received does not match its digest {0}")]
    Corrupt(Digest),
    #[error("cannot store a change to the agent's identity, so it stays as it is: {0}")]
    Unstored(String),
    #[error("cannot store the position of the upstream's new orders, so they wait: {0}")]
    Unplaced(String),
}

impl CallError {
    pub fn reason(&self) -> Option<Reason> {
        if let Self::Refused(refusal) = self { Some(refusal.reason) } else { None }
    }

    /// `proxy` is the one that the call went through.
    pub(crate) fn of_transport(error: &reqwest::Error, url: &str, proxy: Option<&str>) -> Self {
        use rustls::CertificateError::*;
        let root = root_cause(error);
        let (url, mut cause) = (url.to_owned(), root.to_string());
        match root.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature)) => {
                return Self::WrongCa { url };
            }
            Some(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
                return Self::WrongName { url, cause };
            }
            Some(rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. })) => {
                cause += "; is this cluster's clock ahead?"
            }
            _ => {}
        }
        if root.downcast_ref().map(std::io::Error::kind) == Some(std::io::ErrorKind::UnexpectedEof)
            || cause.contains("close_notify")
        {
            cause = "the connection was cut".into();
        }
        if cause.ends_with("unsuccessful") {
            cause = "the proxy has refused the login, or cannot reach that address".into();
        }
        cause.extend(proxy.map(|proxy| format!(" (through the proxy {proxy})")));
        Self::Unreachable { url, cause }
    }
}

fn root_cause<'a>(mut error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    loop {
        // `source` skips the error that an I/O error wraps.
        match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
            Some(wrapped) => error = wrapped,
            None => match error.source() {
                Some(source) => error = source,
                None => return error,
            },
        }
    }
}
