//! `pinnace access` and `pinnace page`.

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use http::Method;
use pinnace_admin::{CredentialLine, CredentialRequest};
use pinnace_crds::duration;
use pinnace_store::Role;
use pinnace_terminal::{Output, Tone, cells, relative};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::client::{Connection, encode, route};
use crate::serve::kubeconfig;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Issue a credential, and print it as a kubeconfig. It cannot be printed again
    Create(Create),
    /// List the credentials, with their rights and their expiry
    List {
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        connection: Connection,
    },
    /// End a credential at once, with its watches and its logins to the web page
    Revoke {
        /// The credential's name. `admin` is the first token, in admin.kubeconfig, which never comes back
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
    /// When no admin is left: issue a credential for a day, straight from the database, and print it as a kubeconfig
    Recover(crate::recover::Recover),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum RoleName {
    Admin,
    Viewer,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("scope").required(true))]
pub struct Create {
    /// Whose it is, as the audit log will say
    name: String,
    /// A viewer changes nothing, and sees no Secret, bundle content or values
    #[arg(long, value_name = "ROLE")]
    role: RoleName,
    /// The namespaces that it is for
    #[arg(long, value_name = "NAME,...", value_parser = crate::parse_name, value_delimiter = ',', group = "scope")]
    namespaces: Vec<String>,
    /// It is for all namespaces
    #[arg(long, short = 'A', group = "scope")]
    all_namespaces: bool,
    /// How long it lasts
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = duration::parse_with_days)]
    ttl: Duration,
    /// Where its holder reaches the admin listener [default: where you do]
    #[arg(long, value_name = "URL", value_parser = parse_server)]
    server: Option<String>,
    /// Revoke the credential that has this name now
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Page {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct List {
    credentials: Vec<CredentialLine>,
    #[serde(default)]
    first_token_revoked: bool,
}

pub fn parse_server(url: &str) -> Result<String, &'static str> {
    let is_fit = url.parse::<http::Uri>().is_ok_and(|url| url.scheme_str() == Some("https"));
    is_fit.then(|| url.trim_end_matches('/').into()).ok_or("write it like https://HOST:8444")
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Create(arguments) => create(arguments).await,
        Command::Recover(arguments) => crate::recover::run(arguments).await,
        Command::List { output, connection } => {
            let list: List = connection.open().await?.read(&route("credentials", &[])).await?;
            crate::print_exactly(&output.show(&list, |screen, list| {
                let rows = list.credentials.iter().map(|it| {
                    let end = if it.expired {
                        Tone::Bad.of(format!("expired {}", relative(&it.expires)))
                    } else {
                        relative(&it.expires).into()
                    };
                    cells![&it.name, it.role.name(), end, &it.issuer, it.scope()]
                });
                let heads =
                    ["NAME", "ROLE", "EXPIRES", "ISSUER", "NAMESPACES"].map(|head| Tone::Strong.of(head));
                let end = if list.first_token_revoked { "revoked" } else { "never" };
                let first = cells!["admin", "admin", end, "upstream:serve", "all namespaces"];
                screen.table("", [heads.into(), first].into_iter().chain(rows).collect());
            }))
        }
        Command::Revoke { name, connection } => {
            let path = route(&format!("credentials/{}", encode(&name)), &[]);
            connection.open().await?.write(Method::DELETE, &path, &Value::Null).await?;
            crate::print(&format!("credential {name} revoked"))
        }
    }
}

async fn create(
    Create { name, role, namespaces, ttl, server, replace, connection, .. }: Create,
) -> Result<()> {
    let client = connection.open().await?;
    let (home, role) = (
        namespaces.first().unwrap_or(&client.namespace).clone(),
        if role == RoleName::Admin { Role::Admin } else { Role::Viewer },
    );
    let ttl_seconds = ttl.as_secs().try_into().unwrap_or(i64::MAX);
    let request = CredentialRequest {
        name: name.clone(),
        role,
        namespaces: namespaces.into_iter().collect(),
        ttl_seconds,
        replace,
    };
    let mut reply = client.write(Method::POST, &route("credentials", &[]), &json!(request)).await?;
    let line: CredentialLine = serde_json::from_value(reply["credential"].take())?;
    reply["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str).for_each(crate::warn);
    let [ca, token] = ["ca", "token"].map(|key| reply[key].as_str().unwrap_or_default());
    let url = server.unwrap_or(client.url);
    crate::print(&pinnace_yaml::write(&kubeconfig::document(&url, ca, (&name, token), &home)))?;
    say!("credential {name} is {} of {} at {url}, until {}", role.name(), line.scope(), line.expires);
    Ok(())
}

pub async fn page(Page { output, connection }: Page) -> Result<()> {
    let client = connection.open().await?;
    let reply = client.get(&route("ticket", &[])).await?;
    // A browser sends no fragment, so no proxy logs it.
    let url = format!("{}/#login={}", client.url, reply["ticket"].as_str().unwrap_or_default());
    crate::print_exactly(
        &output
            .show(&json!({"url": url, "expires": reply["expires"]}), |screen, _| screen.line(cells![&url])),
    )
}
