use pinnace_crds::{Digest, Kind, names};
use serde_json::json;
use tempfile::TempDir;

use crate::*;

async fn open() -> (Store, TempDir) {
    let folder = tempfile::Builder::new().prefix("odd name?#%").tempdir().unwrap();
    (Store::open(&folder.path().join("db")).await.unwrap(), folder)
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

#[tokio::test]
async fn the_feed_shows_a_deletion_and_the_object_that_took_its_name() {
    let (store, _folder) = open().await;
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

#[tokio::test]
async fn a_status_is_no_edit_and_a_write_that_changes_nothing_takes_no_revision() {
    let (store, _folder) = open().await;
    let cluster = put(&store, Kind::Cluster, "a").await;
    for uid in [&cluster.uid, &cluster.uid, "an earlier object"] {
        let mut transaction = store.begin().await.unwrap();
        transaction.put_status(Kind::Cluster, "ns", "a", uid, &json!({"namespace": uid})).await.unwrap();
        transaction.commit().await.unwrap();
    }
    store.mark_seen(&["home".into()], 0, now()).await.unwrap();
    let changes = store.feed(cluster.revision, edits(Kind::Cluster)).read().await.unwrap();
    assert_eq!((changes.revision, changes.objects.len()), (cluster.revision + 1, 0));
}

#[tokio::test]
async fn a_cursor_behind_compaction_or_ahead_of_the_store_is_gone() {
    let (store, _folder) = open().await;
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

#[tokio::test]
async fn bundles_with_the_same_files_share_one_content() {
    let (store, _folder) = open().await;
    let (one, two) = (put(&store, Kind::Bundle, "one").await, put(&store, Kind::Bundle, "two").await);
    assert_eq!(one.value().unwrap()["spec"], json!({}));
    let mut view = store.view().await.unwrap();
    let contents =
        view.list(Kind::Content, Page { namespace: None, after: ("", ""), limit: 9 }).await.unwrap();
    assert_eq!(contents.iter().map(|content| content.content).collect::<Vec<_>>(), [two.content]);
    assert_eq!(Some(Digest::of(view.blob(two.content.unwrap()).await.unwrap())), one.content);
}

#[tokio::test]
async fn deleting_a_cluster_revokes_its_credential() {
    let (store, _folder) = open().await;
    let cluster = json!({"metadata": {"namespace": "ns", "name": "a"}, "spec": {"clientID": "box"}});
    let credential = Digest::of("secret");
    let applicant = json!({"credential": credential, "cluster": cluster, "fixedLabels": {}, "source": ""});
    let mut transaction = store.begin().await.unwrap();
    transaction.grant(&serde_json::from_value(applicant).unwrap(), "").await.unwrap();
    let cluster = transaction.get(Kind::Cluster, "ns", "a").await.unwrap().unwrap();
    transaction.commit().await.unwrap();
    let mut feed = store.feed(store.head(), edits(Kind::Cluster));
    delete(&store, &cluster).await;
    assert_eq!(feed.read().await.unwrap().revoked_agents, [Home::from(names::cluster_home("ns", "a"))]);
    let mut view = store.view().await.unwrap();
    assert!(view.agent_with_credential(credential).await.unwrap().is_none());
    assert_eq!(view.once_held_by(credential).await.unwrap().unwrap().metadata.name, "a");
}

#[tokio::test]
async fn a_database_of_format_1_opens_with_its_deployments() {
    let (folder, version) = (TempDir::new().unwrap(), format!("{0}:{0}", Digest::of("")));
    let path = folder.path().join("db");
    sqlx::any::install_default_drivers();
    let old = sqlx::AnyPool::connect(&format!("sqlite://{}?mode=rwc", path.display())).await.unwrap();
    let sql = format!(
        "{}; CREATE TABLE migrations (format BIGINT NOT NULL PRIMARY KEY); INSERT INTO migrations VALUES (1);
         INSERT INTO deployments VALUES ('home', 'app', 'u', 'ns', 'c', 1, 7, '{version}', '', 0, '{{}}', 1, 1, 1, 0, 0, '')",
        migrations::MIGRATIONS[0].replace("BYTES", "BLOB")
    );
    sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).execute(&old).await.unwrap();
    old.close().await;
    let store = Store::open(&path).await.unwrap();
    let goal = store.view().await.unwrap().deployment("home", "app").await.unwrap().unwrap().placement.goal;
    assert_eq!((goal.generation, goal.live, goal.hold), (7, version.parse().ok(), None));
}

#[tokio::test]
async fn a_newer_database_is_refused_untouched() {
    let (store, folder) = open().await;
    sqlx::query("INSERT INTO migrations VALUES (999)").execute(store.writer()).await.unwrap();
    // As a crash leaves it, with a log that is not folded in.
    let files = ["copy", "copy-wal"].map(|name| folder.path().join(name));
    for (from, to) in ["db", "db-wal"].iter().zip(&files) {
        std::fs::copy(folder.path().join(from), to).unwrap();
    }
    let read = || files.each_ref().map(|path| std::fs::read(path).unwrap());
    let before = read();
    assert!(matches!(Store::open(&files[0]).await, Err(Error::TooNew { found: 999, .. })));
    assert!(read() == before);
}

async fn back_up(view: View) -> Vec<u8> {
    let (sender, mut pieces) = tokio::sync::mpsc::channel(100);
    view.back_up(&sender).await.unwrap();
    std::iter::from_fn(|| pieces.try_recv().ok()).flat_map(|piece| piece.unwrap()).collect()
}

#[tokio::test]
async fn a_backup_has_every_table_as_of_one_revision() {
    let (store, folder) = open().await;
    let tables = sqlx::query_scalar(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'migrations' ORDER BY name",
    );
    assert_eq!(tables.fetch_all(store.writer()).await.unwrap() as Vec<String>, backup::TABLES);
    put(&store, Kind::Bundle, "before").await;
    let view = store.view().await.unwrap();
    put(&store, Kind::Bundle, "after").await;
    let first = back_up(view).await;

    restore(first.as_slice(), &folder.path().join("new")).await.unwrap();
    let restored = Store::open(&folder.path().join("new")).await.unwrap();
    let [first, second] = [first, back_up(restored.view().await.unwrap()).await].map(|packed| {
        String::from_utf8(zstd::decode_all(packed.as_slice()).unwrap())
            .unwrap()
            .split_once('\n')
            .unwrap()
            .1
            .to_owned()
    });
    assert!(first == second && first.contains("before") && !first.contains("after"), "{first}");
}

/// Releases have written this, so it must always restore whole.
#[tokio::test]
async fn a_backup_of_format_1_restores() {
    let (folder, text) = (TempDir::new().unwrap(), include_str!("../golden/backup-1.jsonl"));
    restore(zstd::encode_all(text.as_bytes(), 1).unwrap().as_slice(), &folder.path().join("db"))
        .await
        .unwrap();
    let mut view = Store::open(&folder.path().join("db")).await.unwrap().view().await.unwrap();
    assert_eq!(view.position().await.unwrap(), "5f0c9a1be37d2a64:7");
    assert_eq!(view.key("admin.token").await.unwrap().unwrap(), "naïve\n\"text\"");
    assert_eq!(view.packed_blob(Digest::of("")).await.unwrap(), [0, 255]);
}
