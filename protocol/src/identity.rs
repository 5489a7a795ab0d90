//! What an agent must remember in order to be known again.

use serde::{Deserialize, Serialize};

use crate::{Credential, Trust};

/// Each change is stored before the upstream hears of it, so no crash leaves it with a credential that the agent lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub credential: Credential,
    /// The one before, by which an upstream that does not know the new one can tell who is asking.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<Credential>,
    /// Why there is a new credential, until the upstream has taken it on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renewal: Option<Renewal>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learnt: Option<Learnt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Renewal {
    /// The upstream ordered it.
    Rotation,
    /// Another box has the same one.
    Clone,
}

/// The upstream's announcement of CAs with this tag, as far as the agent could follow it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Learnt {
    pub tag: String,
    pub trust: Trust,
}

impl Identity {
    pub fn new(credential: Credential) -> Self {
        Self { credential, former: None, renewal: None, learnt: None }
    }

    /// A new credential that is still to be brought for the same reason stays, since the upstream may have it.
    pub(crate) fn renewed(&self, why: Renewal) -> Self {
        Self {
            credential: if self.renewal == Some(why) {
                self.credential.clone()
            } else {
                Credential::generate_short()
            },
            former: Some(self.in_use().clone()),
            renewal: Some(why),
            learnt: self.learnt.clone(),
        }
    }

    /// Once the upstream has the new credential. A clone's former one is another cluster's, so it goes.
    pub(crate) fn settled(&self) -> Self {
        let former = self.former.clone().filter(|_| self.renewal != Some(Renewal::Clone));
        Self { former, renewal: None, ..self.clone() }
    }

    pub(crate) fn in_use(&self) -> &Credential {
        self.renewal.and(self.former.as_ref()).unwrap_or(&self.credential)
    }

    pub(crate) fn trust(&self) -> Trust {
        self.learnt.clone().unwrap_or_default().trust
    }
}
