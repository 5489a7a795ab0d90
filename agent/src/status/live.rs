//! What only the running agent knows: drift, the errors of a new version, and its last poll.
//!
//! It tells whoever connects to an abstract socket, which only its own pod or host reaches, and only its own user and root.

use std::collections::BTreeMap;
use std::time::Duration;

use pinnace_crds::DeploymentReport;
use pinnace_protocol::report::Status;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::contact::{Contact, Note};

const DEADLINE: Duration = Duration::from_secs(5);
const MAX_BYTES: u64 = 16 << 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Live {
    pub contact: Option<Note>,
    /// It has none until its first contact after a start.
    pub reports: BTreeMap<String, DeploymentReport>,
}

/// Without the socket, the command does with what is stored.
pub async fn tell(socket: String, contact: Contact, status: watch::Receiver<Status>) -> std::io::Result<()> {
    let (listener, own) = (UnixListener::bind(socket)?, UnixStream::pair()?.0.peer_cred()?.uid());
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            tokio::time::sleep(DEADLINE).await;
            continue;
        };
        if stream.peer_cred().is_ok_and(|peer| [0, own].contains(&peer.uid())) {
            let reports = status
                .borrow()
                .deployments
                .iter()
                .map(|(name, update)| (name.clone(), update.report.clone()))
                .collect();
            let json = serde_json::to_vec(&Live { contact: contact.current(), reports })?;
            let _ = timeout(DEADLINE, stream.write_all(&json)).await;
        }
    }
}

pub async fn ask(socket: &str) -> Option<Live> {
    let mut json = Vec::new();
    let read = async { UnixStream::connect(socket).await?.take(MAX_BYTES).read_to_end(&mut json).await };
    timeout(DEADLINE, read).await.ok()?.ok()?;
    serde_json::from_slice(&json).ok()
}
