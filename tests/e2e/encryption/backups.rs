//! Backups are age files, unless clear text is asked for.

use super::*;

/// Makes an identity with the real program, and returns its recipient.
fn keygen(identity: &Path) -> String {
    let keygen =
        |flag: &str| run(system_command("age-keygen").unwrap().arg(flag).arg(identity), "").unwrap().ok();
    keygen("-o").unwrap();
    keygen("-y").unwrap().trim().into()
}

/// The rows, as the real program opens them.
fn open_with_age(backup: &Path, identity: &Path) -> String {
    let output = system_command("age").unwrap().args(["-d", "-i"]).args([identity, backup]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(zstd::decode_all(&output.stdout[..]).unwrap()).unwrap()
}

#[track_caller]
fn assert_encrypted(backup: &Path) {
    let bytes = std::fs::read(backup).unwrap();
    assert!(bytes.starts_with(b"age-encryption.org/v1\n") && !shows_a_secret(&bytes));
}

/// Nothing is left of the old folder, not even its key.
fn lose_everything(hub: &mut Hub) {
    hub.upstream.process.kill();
    std::fs::remove_dir_all(hub.path("data")).unwrap();
}

#[test]
fn a_backup_is_refused_until_it_is_told_who_may_read_it() {
    let hub = Hub::new("");
    store_secrets(&hub);
    for file in ["backup", "-"] {
        let output = pinnace_in(&hub, &format!("backup {file}"));
        assert!(output.stdout.is_empty() && !hub.path("backup").exists());
        assert_has(
            &refused(Ok(output)),
            &["--recipient", "--passphrase-file", "--backup-recipient", "--plain"],
        );
    }
    for query in ["", "?plain=false", "?recipient=", "?recipient=age1x", "?recipients=age1x&plain=true"] {
        let request = hub.http().get(hub.admin_url(&format!("/pinnace/v1/backup{query}")));
        assert_eq!(answer(request.bearer_auth(hub.admin_token())).0, 400, "{query}");
    }

    std::fs::write(hub.path("empty"), "\n").unwrap();
    assert_has(
        &refused(Ok(pinnace_in(&hub, "backup backup --passphrase-file empty"))),
        &["must hold a passphrase"],
    );
    let private = "AGE-SECRET-KEY-1HUSH";
    for refusal in [
        refused(Ok(pinnace_in(&hub, &format!("backup backup --recipient {private}")))),
        refused_start(&hub, &format!("--data other --backup-recipient {private}")),
    ] {
        assert!(refusal.contains("age public key") && !refusal.contains(private), "{refusal}");
    }
    assert_eq!(pinnace_in(&hub, "backup backup --plain --recipient age1x").code, Some(2));

    assert_has(&pinnace_in(&hub, "backup backup --plain").ok().unwrap(), &["in clear text"]);
    assert!(shows_a_secret(&zstd::decode_all(std::fs::File::open(hub.path("backup")).unwrap()).unwrap()));
}

#[test]
fn a_backup_to_recipients_opens_with_age_and_restores_with_no_other_key() {
    let mut hub = Hub::new("");
    let caller = store_secrets(&hub);
    hub.send("large", "-l no=one", &[("a.yaml", &noise("a", 600_000))]);
    let [ann, bob, _] = ["ann", "bob", "eve"].map(|name| keygen(&hub.path(name)));
    pinnace_in(&hub, &format!("backup backup --recipient {ann} --recipient {bob}")).ok().unwrap();
    assert_encrypted(&hub.path("backup"));
    assert_has(&open_with_age(&hub.path("backup"), &hub.path("ann")), &[HUSH]);

    let token = hub.admin_token();
    let sound = std::fs::read(hub.path("backup")).unwrap();
    std::fs::write(hub.path("short"), &sound[..sound.len() - 1]).unwrap();
    lose_everything(&mut hub);
    for (arguments, cause) in [
        ("backup", "--identity"),
        ("backup --identity eve", "not encrypted to any key"),
        ("backup --identity enrol.yaml", "cannot use the identity enrol.yaml"),
        ("short --identity bob", "cut short"),
    ] {
        let refusal = refused(Ok(pinnace_in(&hub, &format!("restore --data data {arguments}"))));
        assert_has(&refusal, &[cause, "nothing has changed"]);
        assert_eq!(hub.path("data").read_dir().unwrap().count(), 0);
    }

    pinnace_in(&hub, "restore --data data backup --identity eve --identity bob").ok().unwrap();
    assert!(!shows_a_secret(&std::fs::read(hub.path("data/pinnace.db")).unwrap()));
    hub.upstream.restart("").unwrap();
    assert_eq!(hub.admin_token(), token);
    assert_secrets_work(&hub, &caller);
}

#[test]
fn the_upstreams_recipients_serve_where_the_caller_names_none() {
    let keys = tempfile::tempdir().unwrap();
    let [vault, ann] = ["vault", "ann"].map(|name| keygen(&keys.path().join(name)));
    let hub = Hub::new(&format!("--backup-recipient {vault}"));
    store_secrets(&hub);
    hub.send("large", "-l no=one", &[("a.yaml", &noise("a", 600_000))]);

    pinnace_in(&hub, "backup backup").ok().unwrap();
    assert_encrypted(&hub.path("backup"));
    assert_has(&open_with_age(&hub.path("backup"), &keys.path().join("vault")), &[HUSH]);
    hub.await_answer("audit", &[&format!("encrypted to {vault}")]);

    let request = hub.http().get(hub.admin_url(&format!("/pinnace/v1/backup?recipient={ann}")));
    std::fs::write(hub.path("raw"), request.bearer_auth(hub.admin_token()).send().unwrap().bytes().unwrap())
        .unwrap();
    assert_has(&open_with_age(&hub.path("raw"), &keys.path().join("ann")), &[HUSH]);
}

#[test]
fn a_backup_with_a_passphrase_restores_into_postgresql_under_that_ones_key() {
    let database = Postgres::start("").unwrap();
    let mut hub = Hub::new("");
    let caller = store_secrets(&hub);
    let mut backup = hub.upstream.command("backup").unwrap();
    backup.arg(hub.path("backup")).env("PINNACE_BACKUP_PASSPHRASE", "correct horse");
    run(&mut backup, "").unwrap().ok().unwrap();
    assert_encrypted(&hub.path("backup"));

    lose_everything(&mut hub);
    new_key(&hub.path("shared.key"));
    let flags = format!("--database-url {} --encryption-key-file shared.key", database.url());
    let restore = |passphrase: &str| {
        std::fs::write(hub.path("passphrase"), passphrase).unwrap();
        pinnace_in(&hub, &format!("restore backup --passphrase-file passphrase {flags}"))
    };
    assert_has(&refused(Ok(pinnace_in(&hub, &format!("restore backup {flags}")))), &["--passphrase-file"]);
    assert_has(&refused(Ok(restore("wrong horse"))), &["passphrase is wrong"]);
    restore("correct horse\r\n").ok().unwrap();

    assert!(!shows_a_secret(database.sql("SELECT * FROM objects; SELECT * FROM keys").unwrap().as_bytes()));
    hub.upstream.restart(&flags).unwrap();
    assert_secrets_work(&hub, &caller);
}
