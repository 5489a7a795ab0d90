//! The tables `timelines` and `departed` stop growing.

use super::golden::load_database_6;
use super::*;

on_both! {
    old_timelines_go_and_hold_no_idle_cluster,
    a_deleted_cluster_is_forgotten_after_a_year_and_its_box_still_has_to_ask,
}

async fn count(store: &Store, query: &'static str) -> i64 {
    sqlx::query_scalar(query).fetch_one(&store.pools().0.readers).await.unwrap()
}

async fn old_timelines_go_and_hold_no_idle_cluster(place: Place) {
    let store = place.open().await.unwrap();
    let years =
        "WITH RECURSIVE hours (hour) AS (SELECT 2 UNION ALL SELECT hour + 1 FROM hours WHERE hour < 12000)
                 INSERT INTO timelines SELECT hour, 'a' FROM hours;
                 UPDATE counter SET revision = 12000";
    sqlx::raw_sql(years).execute(&store.pools().0.writer.pool).await.unwrap();
    let mut feed = store.feed(0, Interest::default());
    let mut followed = feed.read().await.unwrap().history;

    put(&store, Kind::Cluster, "a").await;
    assert_eq!(count(&store, "SELECT COUNT(*) FROM timelines").await, 10_000);

    followed.extend(feed.read().await.unwrap().history);
    let fresh = store.feed(0, Interest::default()).read().await.unwrap().history;
    for history in [&followed, &fresh] {
        assert_eq!(history.locate("a:5"), Some(5));
        assert_eq!(history.locate(&fresh.position(5)), Some(5));
        assert_eq!(history.locate("a:5000"), Some(5000));
        assert_eq!(history.locate("lost:5000"), None);
        assert_eq!(history.locate("a:12001"), None);
    }
    assert!(store.begin().await.unwrap().has_passed("a:5").await.unwrap());
}

async fn a_deleted_cluster_is_forgotten_after_a_year_and_its_box_still_has_to_ask(place: Place) {
    load_database_6(&place).await;
    let store = place.open().await.unwrap();

    let mut transaction = store.begin().await.unwrap();
    transaction.compact(0).await.unwrap();
    transaction.expire_departed(now() + departed::LIFE - 3600).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(count(&store, "SELECT COUNT(*) FROM departed").await, 1);

    let mut transaction = store.begin().await.unwrap();
    transaction.expire_departed(now() + departed::LIFE + 3600).await.unwrap();
    let applicant = transaction.requests("fleet-default").await.unwrap().remove(0).applicant;
    let cluster = transaction.once_held_by(applicant.credential).await.unwrap().unwrap();
    assert_eq!(cluster.metadata.name, applicant.cluster.metadata.name);
    transaction.commit().await.unwrap();
    assert_eq!(count(&store, "SELECT COUNT(*) FROM departed").await, 0);
}
