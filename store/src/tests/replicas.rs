//! What holds between processes on one PostgreSQL database.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::*;

/// Nothing waits this long unless it is about to fail.
const PATIENCE: Duration = Duration::from_secs(60);

/// They start together, on an empty database.
async fn pair() -> (Store, Store, Postgres) {
    let Place::Server(url, server) = Place::server() else { unreachable!() };
    let key = key();
    let (one, other) = tokio::join!(Store::connect(&url, Some(&key)), Store::connect(&url, Some(&key)));
    (one.unwrap(), other.unwrap(), server)
}

/// The names in the next changes that have any.
async fn next(feed: &mut Feed) -> Result<Vec<String>> {
    let follow = async {
        loop {
            feed.wait().await;
            match feed.read().await {
                Ok(changes) if changes.objects.is_empty() => {}
                Err(Error::Database(_)) => sleep(Duration::from_millis(50)).await,
                changes => return Ok(changes?.objects.into_iter().map(|record| record.name).collect()),
            }
        }
    };
    timeout(PATIENCE, follow).await.unwrap()
}

#[tokio::test]
async fn writers_in_different_processes_take_turns_and_no_reader_misses_one() {
    let (one, other, _server) = pair().await;
    let write = async |store: &Store, prefix: &str| {
        for number in 0..50 {
            put(store, Kind::Cluster, &format!("{prefix}{number}")).await;
        }
    };
    let read = async {
        let (mut feed, mut names) = (one.feed(0, edits(Kind::Cluster)), Vec::new());
        while names.len() < 100 {
            names.extend(next(&mut feed).await.unwrap());
        }
        names
    };
    let ((), (), names) = tokio::join!(write(&one, "a"), write(&other, "b"), read);
    assert_eq!((BTreeSet::from_iter(&names).len(), other.latest().await.unwrap()), (100, 101));
}

#[tokio::test]
async fn a_commit_is_announced_and_one_that_is_not_is_found_all_the_same() {
    let (one, other, server) = pair().await;
    let mut listener = sqlx::postgres::PgListener::connect(&server.url()).await.unwrap();
    listener.listen(postgres::CHANNEL).await.unwrap();
    let mut feed = one.feed(0, edits(Kind::Cluster));
    put(&other, Kind::Cluster, "told").await;
    assert_eq!(timeout(PATIENCE, listener.recv()).await.unwrap().unwrap().payload(), "2");
    assert_eq!(next(&mut feed).await.unwrap(), ["told"]);
    while timeout(Duration::from_millis(500), feed.wait()).await.is_ok() {
        feed.read().await.unwrap();
    }
    server.sql("BEGIN; UPDATE counter SET revision = 3; UPDATE objects SET name = 'untold', revision = 3, edited = 3; COMMIT").unwrap();
    assert_eq!(next(&mut feed).await.unwrap(), ["untold"]);
}

#[tokio::test]
async fn one_leads_at_a_time_and_one_that_has_lost_the_lock_cannot_write() {
    let (one, other, server) = pair().await;
    let first = one.lead().await.unwrap();
    put(&first.store, Kind::Cluster, "a").await;
    let mut second = std::pin::pin!(other.lead());
    assert!(timeout(Duration::from_millis(1500), &mut second).await.is_err());
    server.sql("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'").unwrap();
    let second = timeout(PATIENCE, second).await.unwrap().unwrap();
    // The first try finds the connection broken, and the next has a new one.
    assert!(first.store.begin().await.is_err());
    assert!(matches!(first.store.begin().await, Err(Error::Deposed)));
    assert!(matches!(first.keep().await, Err(Error::Deposed)));
    put(&second.store, Kind::Cluster, "b").await;
    drop(second);
    timeout(PATIENCE, one.lead()).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_failover_that_loses_commits_is_noticed_even_once_their_revisions_are_used_again() {
    let (one, other, mut server) = pair().await;
    let (standby, mut feed) = (server.data().with_file_name("standby"), one.feed(0, edits(Kind::Cluster)));
    let write = async |name: &str| {
        while other.begin().await.is_err() {
            sleep(Duration::from_millis(50)).await;
        }
        let mut transaction = other.begin().await?;
        transaction.put(Kind::Cluster, json!({"metadata": {"namespace": "ns", "name": name}})).await?;
        transaction.commit_with_position().await
    };
    let kept = write("kept").await.unwrap();
    // A copy of the files of a server that is at rest is what a standby has.
    server.sql("CHECKPOINT").unwrap();
    assert!(
        std::process::Command::new("cp")
            .arg("-a")
            .arg(server.data())
            .arg(&standby)
            .status()
            .unwrap()
            .success()
    );
    let lost = write("lost").await.unwrap();
    assert_eq!(next(&mut feed).await.unwrap().len(), 2);
    server.kill();
    std::fs::rename(server.data(), standby.with_file_name("failed")).unwrap();
    std::fs::rename(&standby, server.data()).unwrap();
    server.start_again().unwrap();
    for name in ["new", "newer"] {
        while write(name).await.is_err() {}
    }
    assert!(matches!(next(&mut feed).await, Err(Error::Gone(3))));
    let history = other.feed(0, Interest::default()).read().await.unwrap().history;
    assert_eq!((history.locate(&kept), history.locate(&lost)), (Some(2), None));
    let (mut transaction, last) = (other.begin().await.unwrap(), history.position(history.end()));
    let next = last.replace(&format!(":{}", history.end()), &format!(":{}", history.end() + 1));
    for (position, has_passed) in [(kept, true), (last, true), (lost, false), (next, false)] {
        assert_eq!(transaction.has_passed(&position).await.unwrap(), has_passed, "{position}");
    }
}

#[tokio::test]
async fn a_standby_is_neither_read_nor_led_until_it_is_promoted() {
    let (one, _, mut server) = pair().await;
    server.kill();
    std::fs::write(server.data().join("standby.signal"), "").unwrap();
    server.start_again().unwrap();
    let refusal = Store::connect(&server.url().parse().unwrap(), None).await.err().unwrap();
    assert!(refusal.to_string().contains("it is a standby"), "{refusal}");
    let read = async || {
        while one.view().await.is_err() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    assert!(timeout(Duration::from_secs(2), read()).await.is_err());
    server.sql("SELECT pg_promote()").unwrap();
    timeout(PATIENCE, read()).await.unwrap();
}

#[tokio::test]
async fn a_program_that_is_too_old_for_the_database_gives_the_lead_up_and_does_not_take_it() {
    let (one, other, server) = pair().await;
    let lead = one.lead().await.unwrap();
    server.sql("UPDATE migrations SET format = 99 WHERE format = 1").unwrap();
    assert!(matches!(timeout(PATIENCE, lead.keep()).await, Ok(Err(Error::TooNew { .. }))));
    drop(lead);
    assert!(matches!(other.lead().await, Err(Error::TooNew { .. })));
}

#[test]
fn a_url_shows_no_password_and_a_bad_one_is_refused() {
    let shown = " postgresql://user:p%40ss@db.example:6432/fleet?sslmode=require\n"
        .parse::<DatabaseUrl>()
        .unwrap()
        .to_string();
    assert_eq!(shown, "fleet at db.example:6432");
    for url in [
        "",
        "host=db dbname=fleet",
        "mysql://db/x",
        "sqlite://x",
        "postgres://u:12#34@db/x",
        "postgres://u:12/34@db/x",
        "postgres://u:p/w@db/x",
    ] {
        assert!(matches!(url.parse::<DatabaseUrl>(), Err(Error::BadUrl)), "{url}");
    }
}
