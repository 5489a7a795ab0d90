//! The database's key: where it is, a wrong one, its rotation, and rows that do not decrypt.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn database_files(hub: &Hub) -> Vec<u8> {
    ["data/pinnace.db", "data/pinnace.db-wal"]
        .iter()
        .flat_map(|name| std::fs::read(hub.path(name)).unwrap())
        .collect()
}

fn key_id(hub: &Hub) -> String {
    hub.ask_json("key status")["key"].as_str().unwrap().into()
}

#[test]
fn the_database_and_its_log_show_no_secret() {
    let mut hub = Hub::new("");
    let caller = store_secrets(&hub);
    hub.upstream.restart("").unwrap();
    assert_secrets_work(&hub, &caller);

    // Deleted things are kept for a while, and so is what a deleted Cluster's box asks for.
    hub.admin.run("delete secret/login bundle/app cluster/oslo").unwrap();
    hub.register("oslo", "oslo", json!({}));
    hub.await_pending("DeletedCluster");

    let files = database_files(&hub);
    assert!(!shows_a_secret(&files));
    assert!(!String::from_utf8_lossy(&files).contains(&hub.admin_token()));
    assert_eq!(hub.path("data/pinnace.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_wrong_or_missing_key_is_refused_and_changes_nothing() {
    let mut hub = Hub::new("");
    let caller = store_secrets(&hub);
    let id = key_id(&hub);
    hub.upstream.process.kill();
    let before = database_files(&hub);

    let key = hub.path("data/pinnace.key");
    std::fs::rename(&key, hub.path("moved.key")).unwrap();
    assert_has(&refused_start(&hub, "--data data"), &[&id, "data/pinnace.key is missing"]);
    assert!(!key.exists());

    let wrong = new_key(&key);
    let refusal = refused_start(&hub, "--data data");
    assert_has(&refusal, &["wrong encryption key", &id, "data/pinnace.key"]);
    assert!(!refusal.contains(wrong.trim()));

    std::fs::write(&key, format!("# ours\n{HUSH}\n")).unwrap();
    let refusal = refused_start(&hub, "--data data");
    assert!(refusal.contains("data/pinnace.key:2") && !refusal.contains(HUSH), "{refusal}");
    assert_has(&refused_start(&hub, "--data data --encryption-key-file absent"), &["cannot read", "absent"]);
    assert!(database_files(&hub) == before);

    hub.upstream.restart("--encryption-key-file moved.key").unwrap();
    assert_secrets_work(&hub, &caller);
}

#[test]
fn after_a_rotation_the_old_key_opens_nothing() {
    let mut hub = Hub::new("");
    let caller = store_secrets(&hub);
    let old = key_id(&hub);
    std::fs::copy(hub.path("data/pinnace.key"), hub.path("old.key")).unwrap();

    let viewer = hub.issue("viewer", "--role viewer -A");
    assert_has(&refused(Ok(hub.pinnace_as(&viewer, "key rotate"))), &["is a viewer's"]);
    let said = hub.ask("key rotate");
    assert!(said.contains(&key_id(&hub)) && !said.contains(&old), "{said}");
    assert_secrets_work(&hub, &caller);
    hub.await_answer("audit", &["rotate encryptionkey/"]);

    hub.upstream.process.kill();
    assert_has(&refused_start(&hub, "--data data --encryption-key-file old.key"), &["wrong encryption key"]);
    hub.upstream.restart("").unwrap();
    assert_secrets_work(&hub, &caller);
}

#[test]
fn replicas_invent_no_key_and_share_and_rotate_the_one_that_they_are_given() {
    let database = Postgres::start("").unwrap();
    let keyless = format!("--database-url {}", database.url());
    let dump = || {
        let tables = ["objects", "keys", "deployments", "events", "tombstones"];
        tables.map(|table| database.sql(&format!("SELECT * FROM {table}")).unwrap()).concat()
    };

    // With the flags from before there were keys, it works as it did, and says what that means.
    let mut hub = Hub::new(&keyless);
    let caller = store_secrets(&hub);
    assert_has(&hub.upstream.process.log(), &["NOT encrypted", "--encryption-key-file"]);
    assert_has(&refused(Ok(hub.pinnace("key rotate"))), &["not encrypted"]);
    assert!(shows_a_secret(dump().as_bytes()) && !hub.path("data/pinnace.key").exists());

    let file = hub.path("shared.key");
    let first = new_key(&file);
    let keyed = format!("{keyless} --encryption-key-file {}", file.display());
    let second = Upstream::start(&hub.path("second"), &keyed).unwrap();
    assert!(!shows_a_secret(dump().as_bytes()));
    assert_has(&refused(hub.admin.attempt("create secret generic late", "")), &["--encryption-key-file"]);
    assert_has(&refused_start(&hub, &format!("{keyless} --agents-only")), &["--encryption-key-file"]);

    hub.upstream.restart(&keyed).unwrap();
    assert_has(&refused(Ok(hub.pinnace("key rotate"))), &["put a new key above"]);
    let next = new_key(&file);
    std::fs::write(&file, format!("{next}{first}")).unwrap();
    hub.ask("key rotate");
    second.kubectl.run("get secret login").unwrap();

    std::fs::write(&file, next).unwrap();
    hub.upstream.restart(&keyed).unwrap();
    assert_secrets_work(&hub, &caller);
    std::fs::write(&file, first).unwrap();
    assert_has(&refused_start(&hub, &format!("{keyed} --agents-only")), &["wrong encryption key"]);
}

#[test]
fn a_row_that_does_not_decrypt_is_named_and_can_be_replaced_or_deleted() {
    let database = Postgres::start("").unwrap();
    let key = tempfile::NamedTempFile::new().unwrap();
    new_key(key.path());
    let hub = Hub::new(&format!(
        "--database-url {} --encryption-key-file {}",
        database.url(),
        key.path().display()
    ));
    let caller = store_secrets(&hub);
    let damage = "UPDATE objects SET body = reverse(body), status = reverse(status) WHERE name IN ('login', 'oslo', 'app')";
    database.sql(damage).unwrap();

    await_names(&hub.admin, "secrets", &["enrol", "login"]);
    assert_has(&hub.admin.run("get bundles").unwrap(), &["Bundle fleet-default/app cannot be read"]);
    assert_has(&hub.ask("status"), &["app"]);
    hub.send("other", "-l no=one", &[("b.yaml", &config_map("b", "1"))]);
    hub.admin.run("get bundledeployments -A -o json").unwrap();
    assert_has(
        &refused(hub.admin.attempt("get secret login", "")),
        &["Secret fleet-default/login cannot be read"],
    );
    let outlines = hub.admin.run("get secrets --field-selector metadata.name=login -o json").unwrap();
    refused(hub.admin.attempt("replace -f -", &outlines));

    let cluster = resource("Cluster", "oslo", json!({}), json!({"clientID": "oslo"}));
    let bundle = resource("Bundle", "app", json!({}), json!({"targets": [{"clusterSelector": {}}]}));
    hub.admin.attempt("replace -f -", &(cluster + &bundle)).unwrap().ok().unwrap();
    hub.admin.run("get cluster/oslo bundle/app").unwrap();
    caller.await_bundles(&["app"]);

    hub.admin.run("delete secret login").unwrap();
    await_names(&hub.admin, "secrets", &["enrol"]);
}
