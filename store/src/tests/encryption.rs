//! The database shows no secret, needs its key, and keeps a damaged row to itself.

use sqlx::{AssertSqlSafe, Connection};

use super::golden::{assert_whole, load_database_6};
use super::*;

/// Values of the golden database, with a Secret's in base64 and the start of any zstd frame.
const SECRETS: &[&[u8]] = &[
    b"golden-helm-value",
    b"golden-template-value",
    b"Z29sZGVuLXNlY3JldC12YWx1ZQ",
    b"PRIVATE KEY",
    b"pin is not set",
    b"left-in-a-free-page",
    &[0x28, 0xb5, 0x2f, 0xfd],
];

on_both! {
    the_upgrade_leaves_no_clear_text_in_the_files,
    an_upgrade_that_fails_half_way_is_finished_by_the_next_start,
    a_rotation_keeps_every_row_and_ends_the_old_key,
    a_damaged_row_is_one_named_failure_and_survives_backup_and_rotation,
    a_large_blob_survives_a_rotation,
}

impl Place {
    async fn sql(&self, statements: &str) {
        let mut connection = self.location().connect().await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(statements.to_owned())).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    }

    /// Those of the secrets that its files show. PostgreSQL's log is its own affair.
    fn shown(&self) -> Vec<String> {
        let files = match self {
            Self::File(path, _) => vec![path.clone(), path.with_file_name("db-wal")],
            Self::Server(_, server) => {
                let paths = server.sql(
                    "CHECKPOINT; SELECT pg_relation_filepath(oid) FROM pg_class
                     WHERE (oid >= 16384 OR relname = 'pg_statistic') AND relkind IN ('r', 't')",
                );
                paths.unwrap().lines().map(|path| server.data().join(path)).collect()
            }
        };
        // Another process reads them, since closing a file here would drop SQLite's locks.
        let bytes = std::process::Command::new("cat").args(files).output().unwrap().stdout;
        let is_shown = |secret: &&&[u8]| bytes.windows(secret.len()).any(|window| window == **secret);
        SECRETS.iter().filter(is_shown).map(|secret| String::from_utf8_lossy(secret).into()).collect()
    }
}

async fn the_upgrade_leaves_no_clear_text_in_the_files(place: Place) {
    load_database_6(&place).await;
    let filler = "left-in-a-free-page ".repeat(50);
    let rows = Vec::from_iter((0..200).map(|number| format!("('old{number}', '{filler}')")));
    place.sql(&format!("INSERT INTO keys VALUES {}", rows.join(", "))).await;
    place.sql("ANALYZE keys; DELETE FROM keys WHERE name LIKE 'old%'").await;
    assert_eq!(place.shown().len(), SECRETS.len());

    let _store = place.open().await.unwrap();
    assert_eq!(place.shown(), [""; 0]);
}

async fn an_upgrade_that_fails_half_way_is_finished_by_the_next_start(place: Place) {
    let (break_it, mend_it) = match place {
        Place::File(..) => (
            "CREATE TRIGGER fault BEFORE UPDATE ON {} BEGIN SELECT RAISE(ABORT, 'fault'); END",
            "DROP TRIGGER fault",
        ),
        Place::Server(..) => (
            "CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fault''; END';
             CREATE TRIGGER fault BEFORE UPDATE ON {} EXECUTE FUNCTION fault()",
            "DROP FUNCTION fault CASCADE",
        ),
    };
    load_database_6(&place).await;

    // The last table fails, after all others are encrypted.
    place.sql(&break_it.replace("{}", "tombstones")).await;
    assert!(place.open().await.err().unwrap().to_string().contains("fault"));
    place.sql(mend_it).await;
    let store = place.open().await.unwrap();
    assert_whole(&store, &[]).await;
    store.close().await;

    // As after a crash between the commit and the scrubbing.
    place.sql("INSERT INTO keys VALUES ('old', 'left-in-a-free-page')").await;
    place.sql("DELETE FROM keys WHERE name = 'old'; UPDATE counter SET scrubbed = 0").await;
    assert_eq!(place.shown(), ["left-in-a-free-page"]);
    let _store = place.open().await.unwrap();
    assert_eq!(place.shown(), [""; 0]);
}

async fn a_rotation_keeps_every_row_and_ends_the_old_key(place: Place) {
    let folder = TempDir::new().unwrap();
    let file = KeyFile::Managed(folder.path().join("key"));
    load_database_6(&place).await;
    let store = place.open_with(&file).await.unwrap();
    let old = KeyFile::Given(folder.path().join("old"));
    std::fs::copy(file.path(), old.path()).unwrap();

    let before = store.key_id().await.unwrap();
    assert!(store.rotate_key(&Actor::default()).await.unwrap());
    assert_ne!(store.key_id().await.unwrap(), before);
    assert_whole(&store, &["counter"]).await;
    store.close().await;

    assert!(matches!(place.open_with(&old).await, Err(Error::Key(KeyError::Wrong { .. }))));
    let missing = KeyFile::Managed(folder.path().join("missing"));
    assert_whole(&place.open_with(&file).await.unwrap(), &["counter"]).await;
    if let Place::File(..) = place {
        assert!(matches!(place.open_with(&missing).await, Err(Error::Key(KeyError::Missing { .. }))));
        assert!(!missing.path().exists());
    }
}

async fn a_large_blob_survives_a_rotation(place: Place) {
    let folder = TempDir::new().unwrap();
    let store = place.open_with(&KeyFile::Managed(folder.path().join("key"))).await.unwrap();
    let mut bytes = vec![0; 3 << 20];
    aws_lc_rs::rand::fill(&mut bytes).unwrap();

    let mut transaction = store.begin().await.unwrap();
    transaction.put_blobs(vec![b"before".into(), bytes.clone(), b"after".into()]).await.unwrap();
    transaction.commit().await.unwrap();
    store.rotate_key(&Actor::default()).await.unwrap();

    for blob in [&b"before"[..], &bytes, b"after"] {
        assert!(store.view().await.unwrap().blob(Digest::of(blob)).await.unwrap() == blob);
    }
}

async fn a_damaged_row_is_one_named_failure_and_survives_backup_and_rotation(place: Place) {
    let folder = TempDir::new().unwrap();
    let store = place.open_with(&KeyFile::Managed(folder.path().join("key"))).await.unwrap();
    for name in ["body", "sound", "status"] {
        put(&store, Kind::Cluster, name).await;
    }
    let bundle = put(&store, Kind::Bundle, "files").await;
    let files = bundle.content.unwrap();
    let damage =
        "UPDATE objects SET body = (SELECT body FROM objects WHERE name = 'sound') WHERE name = 'body';
                  UPDATE objects SET status = '{}' WHERE name = 'status';
                  UPDATE blobs SET packed = substr(packed, 2)";
    sqlx::raw_sql(damage).execute(&store.pools().0.writer.pool).await.unwrap();

    store.rotate_key(&Actor::default()).await.unwrap();
    let copy = Place::file();
    copy.restore(&back_up(store.view().await.unwrap()).await).await.unwrap();

    for store in [&store, &copy.open().await.unwrap()] {
        let records = store.feed(0, edits(Kind::Cluster)).read().await.unwrap().objects;
        let errors = BTreeSet::from_iter(records.iter().filter_map(|it| Some(it.value().err()?.to_string())));
        assert_eq!((records.len(), errors.len()), (3, 2));
        assert!(errors.first().unwrap().contains("Cluster ns/body"), "{errors:?}");

        let mut view = store.view().await.unwrap();
        assert!(view.whole(&bundle).await.unwrap_err().to_string().contains("Bundle ns/files"));
        assert_eq!(view.each_shown::<pinnace_crds::Cluster>(None).await.unwrap().len(), 3);
        assert!(matches!(view.blob_if_kept(files).await, Err(Error::Unreadable(_))));
        assert!(view.packed_blobs(&[files]).await.unwrap().is_empty());
    }

    // Each can be deleted or written anew.
    let record = store.view().await.unwrap().get(Kind::Cluster, "ns", "body").await.unwrap().unwrap();
    delete(&store, &record).await;
    put(&store, Kind::Cluster, "status").await;
    put(&store, Kind::Bundle, "files").await;
    let mut view = store.view().await.unwrap();
    assert_eq!(view.each::<pinnace_crds::Cluster>(None).await.unwrap().len(), 2);
    view.whole(&bundle).await.unwrap();
}

#[tokio::test]
async fn a_replica_without_the_new_key_gives_up_the_lead_until_its_file_has_it() {
    let place = Place::server();
    let folder = TempDir::new().unwrap();
    let ours = KeyFile::Managed(folder.path().join("ours"));
    let theirs = KeyFile::Given(folder.path().join("theirs"));
    let one = place.open_with(&ours).await.unwrap();
    std::fs::copy(ours.path(), theirs.path()).unwrap();
    let other = place.open_with(&theirs).await.unwrap();
    let lead = other.lead().await.unwrap();
    put(&other, Kind::Cluster, "a").await;

    one.rotate_key(&Actor::default()).await.unwrap();
    assert!(matches!(other.begin().await, Err(Error::Key(KeyError::Wrong { .. }))));
    assert!(matches!(lead.keep().await, Err(Error::Key(_))));

    std::fs::copy(ours.path(), theirs.path()).unwrap();
    assert_eq!(other.view().await.unwrap().each::<pinnace_crds::Cluster>(None).await.unwrap().len(), 1);
}
