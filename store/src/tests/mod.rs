//! Each test here runs on SQLite and on a real PostgreSQL server.

mod bounds;
mod encryption;
mod golden;
mod replicas;

use std::collections::BTreeSet;
use std::path::PathBuf;

use pinnace_crds::{Course, DeploymentReport, Digest, Goal, Hold, Kind, Revisions, Version, names};
use pinnace_tests::Postgres;
use serde_json::json;
use tempfile::TempDir;

use crate::*;

/// Where a database is, or is to be.
enum Place {
    File(PathBuf, #[expect(dead_code, reason = "dropping it deletes the file")] TempDir),
    Server(Box<DatabaseUrl>, Postgres),
}

/// The key of every database here, unless a test says otherwise.
fn key() -> KeyFile {
    KeyFile::Given(concat!(env!("CARGO_MANIFEST_DIR"), "/golden/test.key").into())
}

impl Place {
    fn file() -> Self {
        let folder = tempfile::Builder::new().prefix("odd name?#%").tempdir().unwrap();
        Self::File(folder.path().join("db"), folder)
    }

    fn server() -> Self {
        let server = Postgres::start("-c fsync=off").unwrap();
        Self::Server(Box::new(server.url().parse().unwrap()), server)
    }

    fn location(&self) -> Destination<'_> {
        match self {
            Self::File(path, _) => Destination::File(path),
            Self::Server(url, _) => Destination::Server(url),
        }
    }

    async fn open(&self) -> Result<Store> {
        self.open_with(&key()).await
    }

    async fn open_with(&self, key: &KeyFile) -> Result<Store> {
        match self {
            Self::File(path, _) => Store::open(path, key).await,
            Self::Server(url, _) => Store::connect(url, Some(key)).await,
        }
    }

    async fn restore(&self, backup: &[u8]) -> Result<()> {
        restore(backup, self.location(), Some(&key())).await.map(drop)
    }
}

/// Makes two tests of each of these functions.
macro_rules! on_both {
    ($($name:ident,)*) => {$(
        mod $name {
            #[tokio::test]
            async fn sqlite() {
                super::$name(crate::tests::Place::file()).await
            }

            #[tokio::test]
            async fn postgres() {
                super::$name(crate::tests::Place::server()).await
            }
        }
    )*};
}
use on_both;

on_both! {
    the_feed_shows_a_deletion_and_the_object_that_took_its_name,
    a_status_is_no_edit_and_a_write_that_changes_nothing_takes_no_revision,
    a_cursor_behind_compaction_or_ahead_of_the_store_is_gone,
    bundles_with_the_same_files_share_one_content,
    deleting_a_cluster_revokes_its_credential,
    a_database_of_format_1_opens_with_its_deployments,
    a_newer_database_is_refused_untouched,
    lists_go_by_bytes_whatever_the_locale,
    many_rows_with_any_text_come_back_as_they_were_written,
    a_backup_has_every_table_as_of_one_revision_and_restores_into_either,
    a_backup_of_format_1_restores,
}

async fn put(store: &Store, kind: Kind, name: &str) -> Record {
    let mut transaction = store.begin().await.unwrap();
    let spec = json!({"resources": [{"name": "a.yaml", "content": "the files"}]});
    let record = transaction
        .put(kind, json!({"metadata": {"namespace": "ns", "name": name}, "spec": spec}))
        .await
        .unwrap();
    transaction.commit().await.unwrap();
    record
}

async fn delete(store: &Store, record: &Record) {
    let mut transaction = store.begin().await.unwrap();
    transaction.delete(record).await.unwrap();
    transaction.commit().await.unwrap();
}

fn edits(kind: Kind) -> Interest {
    Interest { kinds: vec![kind], objects: Writes::Orders, agents: Writes::Orders, ..Interest::default() }
}

async fn the_feed_shows_a_deletion_and_the_object_that_took_its_name(place: Place) {
    let store = place.open().await.unwrap();
    let first = put(&store, Kind::Cluster, "a").await;
    let mut feed = store.feed(0, edits(Kind::Cluster));
    assert_eq!(feed.read().await.unwrap().objects[0].uid, first.uid);
    delete(&store, &first).await;
    let second = put(&store, Kind::Cluster, "a").await;
    feed.wait().await;
    let changes = feed.read().await.unwrap();
    assert_eq!((&changes.deleted_objects[0].uid, &changes.objects[0].uid), (&first.uid, &second.uid));
    assert_eq!(changes.revision, first.revision + 2);
}

async fn a_status_is_no_edit_and_a_write_that_changes_nothing_takes_no_revision(place: Place) {
    let store = place.open().await.unwrap();
    let cluster = put(&store, Kind::Cluster, "a").await;
    for uid in [&cluster.uid, &cluster.uid, "an earlier object"] {
        let mut transaction = store.begin().await.unwrap();
        transaction.put_status(Kind::Cluster, "ns", "a", uid, &json!({"namespace": uid})).await.unwrap();
        transaction.commit().await.unwrap();
    }
    store.mark_seen(&[("home".into(), (0, now()))]).await.unwrap();
    let changes = store.feed(cluster.revision, edits(Kind::Cluster)).read().await.unwrap();
    assert_eq!((changes.revision, changes.objects.len()), (cluster.revision + 1, 0));
}

async fn a_cursor_behind_compaction_or_ahead_of_the_store_is_gone(place: Place) {
    let store = place.open().await.unwrap();
    let record = put(&store, Kind::Cluster, "a").await;
    delete(&store, &record).await;
    let mut transaction = store.begin().await.unwrap();
    transaction.compact(now() + 1).await.unwrap();
    transaction.commit().await.unwrap();
    for (cursor, gone) in [(record.revision, true), (record.revision + 1, false), (0, false), (999, true)] {
        assert_eq!(
            matches!(store.feed(cursor, edits(Kind::Cluster)).read().await, Err(Error::Gone(_))),
            gone,
            "{cursor}"
        );
    }
}

async fn bundles_with_the_same_files_share_one_content(place: Place) {
    let store = place.open().await.unwrap();
    let (one, two) = (put(&store, Kind::Bundle, "one").await, put(&store, Kind::Bundle, "two").await);
    assert_eq!(one.value().unwrap()["spec"], json!({}));
    let mut view = store.view().await.unwrap();
    let contents =
        view.list(Kind::Content, Page { namespace: None, after: ("", ""), limit: 9 }).await.unwrap();
    assert_eq!(contents.iter().map(|content| content.content).collect::<Vec<_>>(), [two.content]);
    assert_eq!(Some(Digest::of(view.blob(two.content.unwrap()).await.unwrap())), one.content);
}

async fn deleting_a_cluster_revokes_its_credential(place: Place) {
    let store = place.open().await.unwrap();
    let cluster = json!({"metadata": {"namespace": "ns", "name": "a"}, "spec": {"clientID": "box"}});
    let credential = Digest::of("secret");
    let applicant = json!({"credential": credential, "cluster": cluster, "fixedLabels": {}, "source": ""});
    let mut transaction = store.begin().await.unwrap();
    transaction.grant(&serde_json::from_value(applicant).unwrap(), "").await.unwrap();
    let cluster = transaction.get(Kind::Cluster, "ns", "a").await.unwrap().unwrap();
    transaction.commit().await.unwrap();
    let mut feed = store.feed(store.latest().await.unwrap(), edits(Kind::Cluster));
    delete(&store, &cluster).await;
    assert_eq!(feed.read().await.unwrap().revoked_agents, [Home::from(names::cluster_home("ns", "a"))]);
    let mut view = store.view().await.unwrap();
    assert!(view.agent_with_credential(credential).await.unwrap().is_none());
    assert_eq!(view.once_held_by(credential).await.unwrap().unwrap().metadata.name, "a");
}

async fn a_database_of_format_1_opens_with_its_deployments(place: Place) {
    let (version, uid) = (format!("{0}:{0}", Digest::of("")), uuid::Uuid::new_v4());
    let mut old = place.location().connect().await.unwrap();
    migrations::run(&mut old, place.location().dialect(), 1).await.unwrap();
    let row = format!(
        "INSERT INTO deployments VALUES ('home', 'app', '{uid}', 'ns', 'c', 1, 7, '{version}', '', 0, '{{}}', 1, 1, 1, 0, 0, '')"
    );
    sqlx::raw_sql(sqlx::AssertSqlSafe(row)).execute(&mut old).await.unwrap();
    sqlx::Connection::close(old).await.unwrap();
    let found =
        place.open().await.unwrap().view().await.unwrap().deployment("home", "app").await.unwrap().unwrap();
    let Placement { goal, uid: found, .. } = found.placement;
    assert_eq!((found, goal.generation, goal.live, &goal.hold), (uid, 7, version.parse().ok(), &None));
}

async fn a_newer_database_is_refused_untouched(place: Place) {
    let store = place.open().await.unwrap();
    sqlx::query("INSERT INTO migrations VALUES (999)").execute(&store.pools().0.writer.pool).await.unwrap();
    assert!(
        matches!(store.begin().await, Err(Error::TooNew { found: 999, .. })),
        "also by a process that runs already"
    );
    let Place::File(path, _) = &place else {
        return assert!(matches!(place.open().await, Err(Error::TooNew { found: 999, .. })));
    };
    // As a crash leaves it, with a log that is not folded in.
    let files = ["copy", "copy-wal"].map(|name| path.with_file_name(name));
    for (from, to) in ["db", "db-wal"].iter().zip(&files) {
        std::fs::copy(path.with_file_name(from), to).unwrap();
    }
    let read = || files.each_ref().map(|path| std::fs::read(path).unwrap());
    let before = read();
    assert!(matches!(Store::open(&files[0], &key()).await, Err(Error::TooNew { found: 999, .. })));
    assert!(read() == before);
}

async fn lists_go_by_bytes_whatever_the_locale(place: Place) {
    let (store, names) = (place.open().await.unwrap(), ["a-b", "a-c", "a.a", "a1", "ab"]);
    for name in names.iter().rev() {
        put(&store, Kind::Cluster, name).await;
    }
    let page = Page { namespace: None, after: ("ns", "a-b"), limit: 9 };
    let found = store.view().await.unwrap().list(Kind::Cluster, page).await.unwrap();
    assert!(found.iter().map(|record| &record.name).eq(&names[1..]));
}

async fn many_rows_with_any_text_come_back_as_they_were_written(place: Place) {
    const ODD: &str = "'; DROP TABLE deployments; -- \\u0000 \0 \"$1\" \u{1F600}\r\n";
    let store = place.open().await.unwrap();
    let placing = |number: usize| {
        let version = Version { content: Digest::of("files"), options: Digest::of(number.to_string()) };
        let goal = Goal {
            generation: i64::MAX,
            live: None,
            staged: version,
            hold: Some(Hold::Failed(ODD.into())),
            course: Course { unread: Some(ODD.into()), ..Course::default() },
        };
        let (uid, changes) = (uuid::Uuid::new_v4(), Revisions::placed_at(5).into());
        let placement = Placement {
            uid,
            created_at: 1,
            goal: goal.into(),
            changes,
            removed_at: 0,
            source: Some("shared".to_owned().into()),
        };
        Placing {
            home: format!("{number:04}").into(),
            name: "1".into(),
            namespace: "ns".into(),
            cluster: "null".into(),
            placement,
        }
    };
    let placings: Vec<_> = (0..3000).map(placing).collect();
    let report = DeploymentReport { error: ODD.into(), ..Default::default() };
    let reported = |placing: &Placing| Reported {
        home: placing.home.clone(),
        name: "1".into(),
        uid: placing.placement.uid.to_string(),
        report: report.clone(),
    };
    let mut reports: Vec<_> = placings.iter().map(reported).collect();
    reports[0].uid = "another".into();
    let mut transaction = store.begin().await.unwrap();
    transaction.place(&placings).await.unwrap();
    transaction.report_deployments(&reports).await.unwrap();
    transaction.put_blobs(vec![ODD.into(), ODD.into(), vec![0; 100_000]]).await.unwrap();
    transaction.commit().await.unwrap();

    let mut feed = store.feed(0, Interest { deployments: Writes::All, ..Interest::default() });
    let mut rows = feed.read().await.unwrap().deployments;
    rows.sort_by_key(|row| row.home.clone());
    assert!(
        rows.iter()
            .map(|row| (&row.placement, &*row.cluster))
            .eq(placings.iter().map(|it| (&it.placement, "null")))
    );
    assert!(rows[0].report.is_none() && rows[1..].iter().all(|row| row.report.as_deref() == Some(&report)));
    assert_eq!(store.view().await.unwrap().blob(Digest::of(ODD)).await.unwrap(), ODD.as_bytes());

    let mut transaction = store.begin().await.unwrap();
    transaction.report_deployments(&reports).await.unwrap();
    transaction
        .forget_deployments(&Vec::from_iter(rows[1..].iter().map(|row| (row.home.clone(), row.name.clone()))))
        .await
        .unwrap();
    transaction.commit().await.unwrap();
    let changes = feed.read().await.unwrap();
    assert_eq!((changes.deleted_deployments.len(), changes.deployments.len()), (2999, 0));
}

async fn back_up(view: View) -> Vec<u8> {
    let (sender, mut pieces) = tokio::sync::mpsc::channel(100);
    view.back_up(&Protection::Plain, &sender).await.unwrap();
    std::iter::from_fn(|| pieces.try_recv().ok()).flatten().collect()
}

async fn a_backup_has_every_table_as_of_one_revision_and_restores_into_either(place: Place) {
    let store = place.open().await.unwrap();
    let tables = sqlx::query_scalar(match place {
        Place::File(..) => {
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'migrations' ORDER BY name"
        }
        Place::Server(..) => {
            "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'migrations' ORDER BY 1"
        }
    });
    assert_eq!(tables.fetch_all(&store.pools().0.readers).await.unwrap() as Vec<String>, backup::TABLES);
    for number in 0..40 {
        put(&store, Kind::Bundle, &format!("before{number}")).await;
    }
    let view = store.view().await.unwrap();
    put(&store, Kind::Bundle, "after").await;
    let backup = back_up(view).await;
    let rows = |packed: &[u8]| -> BTreeSet<_> {
        String::from_utf8(zstd::decode_all(packed).unwrap())
            .unwrap()
            .lines()
            .skip(1)
            .map(String::from)
            .collect()
    };
    let has = |word: &str| rows(&backup).iter().any(|row| row.contains(word));
    assert!(has("before39") && !has("after"));
    for other in [Place::file(), Place::server()] {
        if let Place::Server(..) = other {
            assert!(other.restore(&backup[..backup.len() - 1]).await.is_err(), "and that leaves it empty");
        }
        other.restore(&backup).await.unwrap();
        assert!(other.restore(&backup).await.unwrap_err().to_string().contains("has used that database"));
        let (again, first) =
            (rows(&back_up(other.open().await.unwrap().view().await.unwrap()).await), rows(&backup));
        // Only the count of rows differs, by the restore's own entry in the audit log.
        let added = Vec::from_iter(again.difference(&first));
        assert!(first.difference(&again).all(|line| line.starts_with(r#"{"rows":"#)), "{again:?}");
        assert!(
            added.len() == 3
                && added[0].contains("upstream:restore")
                && added[2].contains(r#""table":"audit""#),
            "{added:?}"
        );
    }
}

/// Releases have written this, so it must always restore whole.
async fn a_backup_of_format_1_restores(place: Place) {
    let text = include_str!("../../golden/backup-1.jsonl");
    place.restore(&zstd::encode_all(text.as_bytes(), 1).unwrap()).await.unwrap();
    let mut view = place.open().await.unwrap().view().await.unwrap();
    assert_eq!(view.position().await.unwrap(), "5f0c9a1be37d2a64:7");
    assert_eq!(view.key("admin.token").await.unwrap().unwrap(), "naïve\n\"text\"");
    assert_eq!(view.packed_blobs(&[Digest::of("")]).await.unwrap()[0].1, [0, 255]);
}
