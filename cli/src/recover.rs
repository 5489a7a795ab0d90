//! `pinnace access recover`: a way back in for whoever has the database and its key.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use pinnace_authority::Authority;
use pinnace_crds::DEFAULT_NAMESPACE;
use pinnace_protocol::Credential;
use pinnace_store::{Actor, Destination, NamedCredential, Role, Store, now, show_time};

use crate::folder::DATABASE;
use crate::key::KeyFlag;
use crate::serve::kubeconfig;

const NAME: &str = "recovery";
/// In seconds. It is for issuing proper credentials.
const LIFE: i64 = 24 * 3600;
const DEFAULT_SERVER: &str = "https://127.0.0.1:8444";

#[derive(clap::Args)]
pub struct Recover {
    /// The upstream's data folder
    #[arg(long, value_name = "DIR", required_unless_present = "database_url", env = "PINNACE_DATA")]
    data: Option<PathBuf>,
    /// Its PostgreSQL database, if it has one
    #[arg(long, value_name = "URL", env = "PINNACE_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    #[command(flatten)]
    key: KeyFlag,
    /// Where you reach the admin listener [default: as in the folder's admin.kubeconfig, or https://127.0.0.1:8444]
    #[arg(long, value_name = "URL", value_parser = crate::access::parse_server)]
    server: Option<String>,
}

impl Recover {
    async fn open(&self) -> Result<Store> {
        if let Some(url) = &self.database_url {
            return Ok(Store::visit(Destination::Server(&url.parse()?), self.key.given().as_ref()).await?);
        }
        let data = self.data.clone().unwrap_or_default();
        let file = data.join(DATABASE);
        ensure!(file.exists(), "{} has no database; for PostgreSQL, give --database-url", data.display());
        Ok(Store::visit(Destination::File(&file), Some(&self.key.for_folder(&data))).await?)
    }

    fn server(&self) -> Option<String> {
        let in_folder = || {
            let text = std::fs::read(self.data.as_ref()?.join(kubeconfig::FILE)).ok()?;
            let (document, _) = pinnace_yaml::read_one(&text).ok()?;
            document["clusters"][0]["cluster"]["server"].as_str().map(String::from)
        };
        self.server.clone().or_else(in_folder)
    }
}

pub async fn run(arguments: Recover) -> Result<()> {
    let store = arguments.open().await?;
    let actor = Actor { name: "upstream:recover".into(), ..Actor::default() };
    let token = Credential::generate();
    let credential = NamedCredential {
        name: NAME.into(),
        token: token.digest(),
        role: Role::Admin,
        namespaces: Default::default(),
        issuer: actor.name.clone(),
        issued_at: now(),
        expires_at: now() + LIFE,
    };
    let terms = format!("admin of all namespaces, until {}", show_time(credential.expires_at));

    let mut transaction = store.begin().await?;
    let authority =
        Authority::read(&mut transaction).await.context("no upstream has served this database")?;
    transaction.put_credential(&credential).await?;
    transaction.audit(actor.did("create", "Credential", ("", NAME), &terms));
    transaction.commit().await?;
    store.close().await;

    let url = arguments.server().unwrap_or(DEFAULT_SERVER.into());
    let document = kubeconfig::document(&url, &authority.roots(), (NAME, token.reveal()), DEFAULT_NAMESPACE);
    crate::print(&pinnace_yaml::write(&document))?;
    say!("credential {NAME} is {terms}; use it for `pinnace access create`");
    Ok(())
}
