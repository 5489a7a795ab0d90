//! Finds the Secrets' values that a chart may have read with `lookup`. Helm does not say what it read.

use serde_json::Value;

use super::{Api, ApiError, core_ref, redact};
use crate::decide::text;

/// Helm's releases and the agent's own state are most of the bytes, and hold nothing in plain text.
const SELECTOR: &str = "type!=helm.sh/release.v1,type!=pinnace/state";

/// The values, of Secrets that `account` may read, for which `is_quoted(namespace, value)` holds.
///
/// The agent does the listing, since an account may get a Secret that it may not list. An agent with
/// narrow rights goes by the Secrets in `namespace`.
pub async fn quoted_secrets(
    agent: &Api,
    account: &Api,
    namespace: &str,
    is_quoted: impl Fn(&str, &str) -> bool,
) -> Result<Vec<String>, ApiError> {
    let mut candidates = Vec::new();
    let mut look = |secret: &Value| {
        let id =
            core_ref("Secret", text(&secret["metadata"]["namespace"]), text(&secret["metadata"]["name"]));
        let values = redact::secret_data(secret).map(|(_, value)| value);
        let quoted = Vec::from_iter(values.filter(|value| is_quoted(&id.namespace, value)));
        if !quoted.is_empty() {
            candidates.push((id, quoted));
        }
    };
    for (api, namespace) in [(agent, ""), (account, namespace)] {
        match api.scan(&core_ref("Secret", namespace, ""), SELECTOR, &mut look).await {
            Ok(()) => break,
            Err(error) if error.code() == Some(403) => {}
            Err(error) => return Err(error),
        }
    }

    // Hiding what the account cannot have read would tell it that it has guessed right.
    let mut secrets = Vec::new();
    for (id, values) in candidates {
        match account.get(&id).await {
            Err(error) if error.code() == Some(403) => {}
            Err(error) => return Err(error),
            Ok(_) => secrets.extend(values),
        }
    }
    Ok(secrets)
}
