//! Checks the deployment's Secrets against what is in memory, and reads the files that they hold.

use std::sync::Arc;

use pinnace_protocol::Packed;

use super::Deployment;
use super::intake::Payload;
use crate::state::{Release, State, StateError};

/// The options and the files of a version, as far as they can be read.
pub(super) type Held = [Option<Arc<Packed>>; 2];

fn is_lost(checked: Result<(), StateError>) -> Result<bool, StateError> {
    match checked {
        Err(error @ StateError::Damaged(_)) => {
            tracing::warn!("{error}, so it is made again");
            Ok(true)
        }
        checked => checked.map(|()| false),
    }
}

async fn read_source(state: &State, deployment: &str, release: &Release) -> Result<Held, StateError> {
    let mut held = Held::default();
    let Some((version, source)) = release.version.zip(release.source.as_ref()) else { return Ok(held) };
    let parts = [version.options, version.content].into_iter().zip(source).zip(release.receipts.clone());
    for (place, ((digest, chunks), receipt)) in held.iter_mut().zip(parts) {
        *place = match state.read_chunks(deployment, chunks).await {
            Err(StateError::Damaged(_)) => None,
            bytes => Some(Packed { digest, bytes: bytes?, receipt }.into()),
        };
    }
    Ok(held)
}

impl Deployment {
    pub(super) async fn audit(&mut self) -> Result<(), StateError> {
        if self.must_audit && self.is_stored {
            let (state, Release { chunks, version, .. }) = (&self.context.state, &self.record.current);
            if !self.has_unsaved_progress {
                state.mend_head(&self.record).await?;
            }
            self.has_lost_render |=
                version.is_some() && is_lost(state.check_chunks(&self.name, chunks).await)?;
            let source = self.record.latest().source.clone().unwrap_or_default().concat();
            self.has_lost_source = is_lost(state.check_chunks(&self.name, &source).await)?;
        }
        self.must_audit = false;
        Ok(())
    }

    /// What a download can start from: the deployment's last version, or files that another has just the same.
    pub(super) async fn held(&self, content: Option<pinnace_crds::Digest>) -> Result<Held, StateError> {
        let (state, own) = (&self.context.state, self.record.standing());
        let mut held = read_source(state, &self.name, own).await?;
        let lacks = content.filter(|digest| held[1].as_ref().is_none_or(|files| files.digest != *digest));
        let twin = lacks.and_then(|digest| self.context.claims.lock().with_content(&self.name, digest));
        if let Some(twin) = twin
            && let Some(record) = state.record(&twin).await?
            && let [_, Some(files)] = read_source(state, &twin, record.standing()).await?
        {
            held[1] = Some(files);
        }
        Ok(held)
    }

    /// Every release keeps what it was made from, as the base of the next delta and in order to render again alone.
    pub(super) async fn store_source(
        &self,
        payload: &Payload,
        release: &mut Release,
    ) -> Result<(), StateError> {
        let Some(content) = &payload.content else { return Ok(()) };
        let latest = self.record.latest();
        let known = latest.version.zip(latest.source.clone()).filter(|_| !self.has_lost_source);
        let known = known.map_or([None, None], |(version, [options, files])| {
            [Some((version.options, options)), Some((version.content, files))]
        });
        let write =
            async |packed: &Packed| match known.iter().flatten().find(|(digest, _)| *digest == packed.digest)
            {
                Some((_, chunks)) => Ok(chunks.clone()),
                None => self.context.state.write_chunks(&self.name, &packed.bytes).await,
            };
        release.source =
            Some(futures::future::try_join(write(&payload.options), write(content)).await?.into());
        release.receipts = [payload.options.receipt.clone(), content.receipt.clone()];
        Ok(())
    }
}
