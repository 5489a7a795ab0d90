//! `pinnace token`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, StatusCode};
use pinnace_crds::{Kind, StringMap, TokenSpec, duration, labels};
use serde_json::{Value, json};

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
        /// How many clusters may enrol with it. Further ones wait for approval [default: any number]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        max_uses: Option<u32>,
        /// A label that its clusters get, whatever their agents ask for, and that no other token's agents get by asking; may be repeated
        #[arg(long = "label", short = 'l', value_name = "KEY=VALUE", value_parser = labels::parse_pair, value_delimiter = ',')]
        labels: Vec<(String, String)>,
        /// Make each cluster wait for `pinnace approve`
        #[arg(long)]
        require_approval: bool,
        #[command(flatten)]
        connection: Connection,
    },
    /// Make a token unknown, also one that has expired, and drop the requests that wait with it
    Revoke {
        /// The token's name
        #[arg(value_parser = crate::parse_name)]
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Create { name, ttl, max_uses, labels, require_approval, connection } => {
            let spec = TokenSpec {
                ttl,
                max_uses: max_uses.unwrap_or(0).into(),
                cluster_labels: StringMap::from_iter(labels),
                require_approval,
            };
            create(name, spec, connection).await
        }
        Command::Revoke { name, connection } => {
            let client = connection.open().await?;
            client.write(Method::DELETE, &client.own_route(&format!("tokens/{name}")), &Value::Null).await?;
            crate::print(&format!("token {name} revoked"))
        }
    }
}

async fn create(name: String, spec: TokenSpec, connection: Connection) -> Result<()> {
    let client = connection.open().await?;
    let tokens = client.collection(Kind::ClusterRegistrationToken);
    match client.write(Method::POST, &tokens, &json!({"metadata": {"name": name}, "spec": spec})).await {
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
