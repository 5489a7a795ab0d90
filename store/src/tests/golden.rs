//! What Pinnace 0.1.0 stored opens whole. The golden files have a row in every table, and an object of every kind.

use sqlx::{AssertSqlSafe, Connection};

use super::*;

const DUMP: &str = include_str!("../../golden/database-6.sql");
const BACKUP: &[u8] = include_bytes!("../../golden/backup-1-database-6.zst");

on_both! {
    a_database_of_format_6_opens_whole,
    a_backup_of_database_6_restores_whole,
}

/// Fills it as Pinnace 0.1.0 left it.
pub(super) async fn load_database_6(place: &Place) {
    let rows = match place {
        Place::File(..) => format!("PRAGMA journal_mode = WAL; {DUMP}"),
        Place::Server(..) => DUMP.replace(",X'", ",'\\x"),
    };
    let mut connection = place.location().connect().await.unwrap();
    migrations::run(&mut connection, place.location().dialect(), 6).await.unwrap();
    sqlx::raw_sql("DELETE FROM counter").execute(&mut connection).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(rows)).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
}

/// Each row of a backup, with the name of its table.
fn rows_of(backup: &[u8]) -> Vec<(String, Vec<serde_json::Value>)> {
    let mut table = String::new();
    let mut rows = Vec::new();
    for line in String::from_utf8(zstd::decode_all(backup).unwrap()).unwrap().lines() {
        match serde_json::from_str(line).unwrap() {
            serde_json::Value::Array(cells) => rows.push((table.clone(), cells)),
            other => table = other["table"].as_str().unwrap_or_default().into(),
        }
    }
    rows
}

/// Every row of the released backup is there, but for those of `skipped`, and reads as it should.
pub(super) async fn assert_whole(store: &Store, skipped: &[&str]) {
    let now = rows_of(&back_up(store.view().await.unwrap()).await);
    let released = rows_of(BACKUP);
    assert_eq!(BTreeSet::from_iter(released.iter().map(|(table, _)| table)).len(), 16);
    for (table, cells) in released.iter().filter(|(table, _)| !skipped.contains(&table.as_str())) {
        assert!(now.iter().any(|row| row.0 == *table && row.1.starts_with(cells)), "{table}: {cells:?}");
    }

    let interest = Interest {
        kinds: Kind::ALL.iter().copied().filter(|kind| *kind != Kind::BundleDeployment).collect(),
        objects: Writes::All,
        deployments: Writes::All,
        agents: Writes::All,
        instructions: Some(Kind::Bundle),
    };
    let changes = store.feed(0, interest.clone()).read().await.unwrap();
    let mut view = store.view().await.unwrap();
    let mut text = format!("{:?} {:?}", changes.deployments, changes.instructions);
    for record in changes.objects.iter().chain(&changes.deleted_objects) {
        let object = view.whole(record).await.unwrap();
        record.kind().unwrap().decodes(&object).unwrap();
        text += &object.to_string();
    }
    assert!(interest.kinds.iter().all(|kind| changes.objects.iter().any(|it| it.kind() == Some(*kind))));
    assert_eq!((changes.agents.len(), changes.deployments.len()), (2, 2));

    let request = view.requests("fleet-default").await.unwrap().remove(0);
    let departed = view.once_held_by(request.applicant.credential).await.unwrap().unwrap();
    assert_eq!(json!(departed.spec.template_values), json!({"pin": "golden-template-value"}));

    let inquiry = Inquiry { limit: 100, ..Inquiry::default() };
    text += &format!("{:?}", view.audit_log(&inquiry).await.unwrap());
    text.extend(view.events(&inquiry).await.unwrap().into_iter().map(|it| it.event.message));
    for part in ["golden-helm-value", "golden-file-value", "Z29sZGVuLXNlY3JldC12YWx1ZQ==", "pin is not set"] {
        assert!(text.contains(part), "{part}");
    }
    assert!(!text.contains("damaged") && view.first_token().await.unwrap().is_some());
    assert!(view.credential_named("ann").await.unwrap().is_some());
}

async fn a_database_of_format_6_opens_whole(place: Place) {
    load_database_6(&place).await;
    assert_whole(&place.open().await.unwrap(), &[]).await;
}

async fn a_backup_of_database_6_restores_whole(place: Place) {
    place.restore(BACKUP).await.unwrap();
    // A restore drops instructions, which may have been carried out since.
    assert_whole(&place.open().await.unwrap(), &["instructions"]).await;
}
