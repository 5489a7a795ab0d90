//! Counts the renders that were started and never ended, since such a render may be what killed the agent.

use pinnace_crds::Digest;

use super::record::chunk_role;
use super::{Result, State, StateError, unpack};

fn name(deployment: &str) -> String {
    format!("pinnace-{}-attempts", chunk_role(deployment))
}

impl State {
    /// How often a render of these inputs has not come back.
    pub async fn lost_attempts(&self, deployment: &str, inputs: Digest) -> Result<u32> {
        match self.get(&name(deployment)).await?.as_ref().map(unpack::<(Digest, u32)>) {
            Some(Ok((noted, count))) if noted == inputs => Ok(count),
            Some(Err(error @ StateError::TooNew(_))) => Err(error),
            _ => Ok(0),
        }
    }

    /// It has the chunks' label, so that it goes with them at the latest.
    pub async fn note_attempt(&self, deployment: &str, inputs: Digest, count: u32) -> Result<()> {
        self.put(&name(deployment), &chunk_role(deployment), &(inputs, count)).await
    }

    pub async fn forget_attempts(&self, deployment: &str) -> Result<()> {
        self.delete(&name(deployment)).await
    }
}
