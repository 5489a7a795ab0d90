//! Opens a database that many processes share, and hears of the others' commits.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use sqlx::any::AnyConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions, PgSslMode};
use sqlx::{AnyConnection, Connection};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::dialect::Dialect;
use crate::encryption::Keyring;
use crate::link::Pools;
use crate::{Error, KeyFile, Result, Store, migrations};

pub(crate) const CHANNEL: &str = "pinnace";
const OLDEST_VERSION: i64 = 14;
const CA_KEYS: [&str; 3] = ["sslrootcert", "ssl-root-cert", "ssl-ca"];
/// How often the counter is read, and so how long a lost notification can delay a change.
const LOOK_INTERVAL: Duration = Duration::from_secs(5);
/// How long the server may take over a trifle before it counts as gone.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

/// The first fails on a standby, to which a name may still lead just after a failover.
/// Every query is written for an index, and a plan that was made while a table was small must not scan it later.
/// The keepalives have the server end the session of a host that has vanished, and with that its locks.
pub(crate) const SETTINGS: &str = "SET transaction_read_only = off;
    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET jit = off; SET max_parallel_workers_per_gather = 0; SET idle_session_timeout = 0;
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; SET tcp_user_timeout = 30000";
/// A writer that is frozen holds up all others, and an answer to an agent promises that its write is on a disk.
pub(crate) const WRITER_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '30s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// It shows without its user and password.
#[derive(Clone)]
pub struct DatabaseUrl {
    pub(crate) any: AnyConnectOptions,
    own: PgConnectOptions,
    /// A file's name, or PEM.
    ca: Option<String>,
}

impl FromStr for DatabaseUrl {
    type Err = Error;

    /// The parser's own message could quote the password.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let is_postgres = ["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme));
        let mut any: AnyConnectOptions = text.parse().ok().filter(|_| is_postgres).ok_or(Error::BadUrl)?;
        // A `#` or an `@` here is the rest of a password that was cut short.
        if any.database_url.fragment().is_some() || any.database_url.path().contains('@') {
            return Err(Error::BadUrl);
        }
        if !any.database_url.query_pairs().any(|(key, _)| key == "application_name") {
            any.database_url.query_pairs_mut().append_pair("application_name", "pinnace");
        }
        let own: PgConnectOptions = any.database_url.as_str().parse().map_err(|_| Error::BadUrl)?;
        // Unlike libpq, the driver ignores a CA under `require`, and under `verify-ca` it takes any public certificate too.
        let ca = any.database_url.query_pairs().filter(|(key, _)| CA_KEYS.contains(&&**key)).last();
        let ca = ca.map(|(_, path)| path.into_owned()).or_else(|| std::env::var("PGSSLROOTCERT").ok());
        if ca.is_some() && !matches!(own.get_ssl_mode(), PgSslMode::VerifyFull) {
            return Err(Error::UnusedCa);
        }
        Ok(Self { own, any, ca })
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.own.get_database().unwrap_or(self.own.get_username());
        write!(f, "{name} at {}:{}", self.own.get_host(), self.own.get_port())
    }
}

pub(crate) async fn promptly<T>(work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    let silent = || std::io::Error::other(format!("it has not answered for {} s", PATIENCE.as_secs()));
    timeout(PATIENCE, work).await.unwrap_or_else(|_| Err(silent().into()))
}

impl DatabaseUrl {
    fn unopened(&self, cause: impl ToString) -> Error {
        Error::Open { database: self.to_string(), cause: cause.to_string() }
    }

    /// The driver's own words name no file, and give a line of PostgreSQL's source.
    fn explain(&self, error: sqlx::Error) -> Error {
        let text = error.to_string();
        self.unopened(match (&error, &self.ca) {
            (sqlx::Error::Database(refusal), _) => refusal.message().into(),
            (_, Some(ca)) if !ca.contains("-----") && std::fs::File::open(ca).is_err() => {
                format!("cannot read the CA file {ca} (sslrootcert); leave it out for the system's CAs alone")
            }
            _ if text.contains("UnknownIssuer") => {
                "its certificate is from an unknown CA; name that in sslrootcert".into()
            }
            _ => text,
        })
    }

    /// One connection, to a server that can do the job.
    pub(crate) async fn connect(&self) -> Result<AnyConnection> {
        sqlx::any::install_default_drivers();
        let facts = "SELECT CAST(current_setting('server_version_num') AS BIGINT) / 10000, current_setting('server_encoding'), pg_is_in_recovery()";
        let connect = async {
            let mut connection = AnyConnection::connect_with(&self.any).await?;
            Ok((
                sqlx::query_as::<_, (i64, String, bool)>(facts).fetch_one(&mut connection).await?,
                connection,
            ))
        };
        match promptly(connect).await.map_err(|error| self.explain(error))? {
            ((version @ ..OLDEST_VERSION, ..), _) => {
                Err(self
                    .unopened(format!("it is PostgreSQL {version}, and {OLDEST_VERSION} or later is needed")))
            }
            ((.., true), _) => Err(self.unopened("it is a standby; connect to the primary")),
            ((_, encoding, _), _) if encoding != "UTF8" => {
                Err(self.unopened(format!("its encoding is {encoding}; create it with ENCODING 'UTF8'")))
            }
            (_, connection) => Ok(connection),
        }
    }

    pub(crate) fn pools(&self) -> Pools {
        Pools::new(&self.any, &[SETTINGS], &[SETTINGS, WRITER_SETTINGS])
    }
}

impl Store {
    /// Opens a PostgreSQL database, and brings it to the current format. An empty one gets its tables.
    /// With a key it is encrypted from then on. Without one it stays in clear text, since no replica can make up
    /// a key that the others have too.
    pub async fn connect(url: &DatabaseUrl, key: Option<&KeyFile>) -> Result<Self> {
        // A key file that cannot be used is refused before anything is migrated.
        let keyring = Keyring::new(key);
        keyring.first()?;

        let mut connection = url.connect().await?;
        let updated = migrations::update(&mut connection, Dialect::Postgres).await;
        let _ = connection.close().await;
        updated
            .map_err(|error| if let Error::Database(cause) = error { url.explain(cause) } else { error })?;

        let store = Self::new(Dialect::Postgres, url.pools(), keyring, None);
        if let Err(error) = store.start_encryption().await {
            store.close().await;
            return Err(error);
        }
        tokio::spawn(store.clone().follow(url.clone()));
        Ok(store)
    }

    /// Runs until the store is closed.
    async fn follow(self, url: DatabaseUrl) {
        let mut is_away = false;
        loop {
            let (pools, _) = self.pools();
            let Err(error) = tokio::select! {
                ended = self.listen(&url, &mut is_away) => ended,
                () = pools.readers.close_event() => return,
            };
            let was_away = std::mem::replace(&mut is_away, true);
            if !was_away {
                tracing::error!("lost the database {url}, so agents get what was last read: {error}");
            }
            // A server that only refuses one more connection is still there for those that it has.
            if !was_away || error.as_database_error().is_none() {
                self.shared.pools.send_replace(url.pools());
                tokio::spawn(timeout(PATIENCE, pools.close()));
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn listen(&self, url: &DatabaseUrl, is_away: &mut bool) -> sqlx::Result<Infallible> {
        let pool = PgPoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
        let pool = pool.acquire_timeout(LOOK_INTERVAL).connect_lazy_with(url.own.clone());
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.eager_reconnect(false);
        promptly(listener.listen(CHANNEL)).await?;
        if std::mem::take(is_away) {
            tracing::info!("the database is back");
        }
        // It may be at the same revision of another history.
        self.shared.heard.send_modify(|_| ());
        loop {
            self.hear(
                promptly(sqlx::query_scalar("SELECT revision FROM counter").fetch_one(&mut listener)).await?,
            );
            let next_look = Instant::now() + LOOK_INTERVAL;
            while let Ok(received) = timeout_at(next_look, listener.try_recv()).await {
                let notification = received?.ok_or(std::io::Error::other("it has closed the connection"))?;
                self.hear(notification.payload().parse().unwrap_or(0));
            }
        }
    }
}
