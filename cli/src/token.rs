//! `pinnace token create`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, StatusCode};
use pinnace_crds::{Kind, duration};
use serde_json::json;

use crate::client::{Connection, refusal_code};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token, and print the bootstrap values that an agent needs
    Create {
        /// The name of the ClusterRegistrationToken and of its Secret
        #[arg(value_parser = crate::parse_name)]
        name: String,
        /// How long agents can enrol with it, or 0 for no end. Enrolled agents do not need it
        #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = |text: &str| duration::parse(text).map(|_| text.to_owned()))]
        ttl: String,
        #[command(flatten)]
        connection: Connection,
    },
}

pub async fn run(Command::Create { name, ttl, connection }: Command) -> Result<()> {
    let client = connection.open().await?;
    let tokens = client.collection(Kind::ClusterRegistrationToken);
    match client
        .write(Method::POST, &tokens, &json!({"metadata": {"name": name}, "spec": {"ttl": ttl}}))
        .await
    {
        Err(error) if refusal_code(&error) == Some(StatusCode::CONFLICT) => bail!(
            "the token {name} exists already. Choose another name, or print its values with:\n  kubectl -n \
             {} get secret {name} -o jsonpath='{{.data.values}}' | base64 -d",
            client.namespace
        ),
        created => created?,
    };
    for _ in 0..600 {
        let token = client
            .get(&format!("{tokens}/{name}"))
            .await
            .context("the token has expired or been deleted already")?;
        if token["status"]["secretName"] == name {
            let secret = client.get(&format!("{}/{name}", client.collection(Kind::Secret))).await?;
            let values = BASE64_STANDARD.decode(secret["data"]["values"].as_str().unwrap_or_default())?;
            return crate::print(&String::from_utf8(values)?);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    bail!(
        "the upstream has not made the token's Secret; see `kubectl get clusterregistrationtoken {name} -o yaml` and the upstream's log"
    )
}
