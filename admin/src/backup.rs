//! What `pinnace backup` calls. It sends clear text only to a caller who asks for that.

use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use pinnace_store::{Actor, BadRecipient, Protection, Recipient};
use serde::Deserialize;
use tokio::sync::mpsc;

use crate::Service;
use crate::access::Owner;
use crate::error::{ApiError, Result};
use crate::questions::Asked;

const NO_PROTECTION: &str = "a backup holds every key and Secret, so say who may read it: give `pinnace backup` a \
    --recipient (an age public key, from `age-keygen`) or a --passphrase-file, or give `pinnace serve` a \
    --backup-recipient. Clear text needs --plain. The API takes ?recipient=age1... or ?plain=true";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Params {
    /// Public keys, with commas between.
    recipient: Option<String>,
    plain: bool,
    /// kubectl adds it.
    #[serde(rename = "timeout")]
    _timeout: String,
}

impl Params {
    fn protection(self, defaults: &[Recipient]) -> Result<Protection> {
        match (self.recipient, self.plain) {
            (Some(_), true) => Err(ApiError::bad_request("give recipient or plain, and not both")),
            (Some(list), false) => {
                let recipients: std::result::Result<_, BadRecipient> =
                    list.split(',').map(str::parse).collect();
                Ok(Protection::Recipients(recipients.map_err(ApiError::bad_request)?))
            }
            (None, true) => Ok(Protection::Plain),
            (None, false) if defaults.is_empty() => Err(ApiError::bad_request(NO_PROTECTION)),
            (None, false) => Ok(Protection::Recipients(defaults.into())),
        }
    }
}

pub(crate) async fn backup(
    State(service): State<Service>,
    Owner(actor): Owner,
    Asked(params): Asked<Params>,
) -> Result<Response> {
    let protection = params.protection(&service.keys.backup_recipients)?;
    protection.check().map_err(ApiError::bad_request)?;
    let (media_type, detail) = match &protection {
        Protection::Recipients(recipients) => {
            let recipients = Vec::from_iter(recipients.iter().map(Recipient::to_string));
            ("application/octet-stream", format!("encrypted to {}", recipients.join(", ")))
        }
        _ => ("application/zstd", "any encryption is the caller's own".into()),
    };

    // Each holds one of the few connections that all reads share.
    let turn = service
        .backing_up
        .clone()
        .try_lock_owned()
        .map_err(|_| ApiError::refused("another backup is under way"))?;
    audit(&service, &actor, detail).await;

    let view = service.store.view().await?;
    let (sender, mut pieces) = mpsc::channel(4);
    let task = tokio::spawn(async move {
        let revision = view.revision();
        let outcome = view.back_up(&protection, &sender).await;
        drop(turn);
        match &outcome {
            Ok(()) => tracing::info!(revision, "sent a backup"),
            Err(error) => tracing::error!("cannot send a backup: {error}"),
        }
        outcome.is_ok()
    });

    // The caller may have no key to check the file with, so one that is cut short must end in an error.
    let failure = stream::once(task).filter_map(|outcome| {
        let has_failed = !matches!(outcome, Ok(true));
        std::future::ready(has_failed.then(|| Err(std::io::Error::other("the backup has failed"))))
    });
    let body = stream::poll_fn(move |context| pieces.poll_recv(context)).map(Ok).chain(failure);
    let headers = [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "no-store")];
    Ok((headers, Body::from_stream(body)).into_response())
}

/// A backup matters most when nothing can be written, so it goes ahead without the entry.
async fn audit(service: &Service, actor: &Actor, detail: String) {
    let noted = async {
        let mut transaction = service.store.begin().await?;
        transaction.audit(actor.did("backup", "Upstream", ("", ""), detail));
        transaction.commit().await
    };
    if let Err(error) = noted.await {
        tracing::warn!(
            by = actor.name,
            source = actor.source,
            "a backup is missing from the audit log: {error}"
        );
    }
}
