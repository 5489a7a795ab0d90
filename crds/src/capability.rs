//! What an agent announces that it can do.
//!
//! An agent ignores what it does not know. So a version that needs a capability is held back from every agent that
//! has not announced it.

use serde::{Deserialize, Serialize};

use crate::AgentStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Capability {
    StrictRender,
}

impl Capability {
    /// Those of this release's agent.
    pub const ALL: [Self; 1] = [Self::StrictRender];

    pub fn names() -> Vec<String> {
        Self::ALL.iter().map(|capability| capability.name().into()).collect()
    }

    /// As it is announced.
    pub fn name(self) -> &'static str {
        match self {
            Self::StrictRender => "strict-render",
        }
    }

    /// What a version has that needs it.
    pub fn needed_for(self) -> &'static str {
        match self {
            Self::StrictRender => {
                "a kustomization.yml or one that nothing builds, an ending in upper case, a patch of several documents, ciphertext or a pod-security label"
            }
        }
    }
}

impl AgentStatus {
    pub fn can(&self, capability: Capability) -> bool {
        self.capabilities.iter().any(|name| name == capability.name())
    }
}
