//! The first admin token can be ended, and neither a restart nor a restore brings back what was revoked.

use aws_lc_rs::hmac;
use reqwest::Method;

use super::*;

const OWNER: &str = "--role admin -A";
const DOUBT: &str = "WORKS AGAIN";

fn admits(hub: &Hub, token: &str) -> bool {
    let (code, _) = answer(hub.http().get(hub.admin_url("/pinnace/v1/whoami")).bearer_auth(token));
    assert!([200, 401].contains(&code), "{code}");
    code == 200
}

fn is_enrolled(caller: &Caller) -> bool {
    answer(caller.request(Method::GET, "/v1/desired")).0 == 200
}

#[test]
fn a_second_admin_ends_the_first_token_for_good() {
    let mut hub = Hub::new("");
    let first = hub.admin_token();
    let page = hub.ask("page");
    let ticket = page.trim().split_once("#login=").unwrap().1;
    let mut watch = hub.admin.command("get secrets --watch -o name").unwrap();
    let mut watch = Process::start(&mut watch, &hub.path("watch.log")).unwrap();
    watch.await_log("secret/enrol").unwrap();

    let ann = hub.issue("ann", OWNER);
    hub.pinnace_as(&ann, "access revoke admin").ok().unwrap();
    assert!(!admits(&hub, &first) && !admits(&hub, ticket));
    ann.run("create secret generic later").unwrap();
    watch.await_exit().unwrap();
    assert!(!watch.log().contains("later"));

    hub.upstream.restart("").unwrap();
    assert!(!admits(&hub, &first) && !admits(&hub, &hub.admin_token()));
    assert_has(&squeezed(&hub.pinnace_as(&ann, "access list").ok().unwrap()), &["admin admin revoked"]);
    assert_has(&refused(Ok(hub.pinnace("status"))), &["revoked", "pinnace access recover"]);
}

#[test]
fn a_digest_from_the_database_signs_no_login() {
    let hub = Hub::new("");
    let digest = pinnace_crds::Digest::of(token_of(&hub.issue("ann", OWNER))).to_string();
    let key = hmac::Key::new(hmac::HMAC_SHA256, digest.as_bytes());
    let signature = hex::encode(hmac::sign(&key, b"9999999999"));
    assert!(!admits(&hub, &format!("ticket.{signature}.9999999999.ann")));
}

#[test]
fn nobody_can_lock_everyone_out_for_good() {
    let hub = Hub::new("");
    hub.issue("tenant", "--role admin --namespaces shops");
    hub.issue("viewer", "--role viewer -A");
    assert_has(&refused(Ok(hub.pinnace("access revoke admin"))), &["the last admin"]);

    let ann = hub.issue("ann", OWNER);
    hub.ask("access revoke admin");
    for arguments in ["access revoke ann", "access create ann --replace --role viewer -A"] {
        assert_has(&refused(Ok(hub.pinnace_as(&ann, arguments))), &["the last admin"]);
    }

    // She can still lose her token, or let it expire.
    hub.pinnace_as(&ann, &format!("access create ann --replace {OWNER}")).ok().unwrap();
    assert_has(&refused(Ok(pinnace_in(&hub, "access recover --data elsewhere"))), &["has no database"]);
    std::fs::write(hub.path("recovered"), pinnace_in(&hub, "access recover --data data").ok().unwrap())
        .unwrap();

    let recovered = Kubectl::new(&hub.path("recovered"), &hub.path("cache"));
    hub.pinnace_as(&recovered, &format!("access create bob {OWNER}")).ok().unwrap();
    assert_has(&hub.pinnace_as(&recovered, "audit").ok().unwrap(), &["upstream:recover"]);
    assert!(!admits(&hub, &hub.admin_token()));
}

#[test]
fn a_restore_revives_no_credential_token_or_cluster() {
    let mut hub = Hub::new("");
    let kept = store_secrets(&hub);
    let stolen = hub.caller("stolen", json!({}));
    let replaced = hub.caller("replaced", json!({}));
    let [ann, bob, cyd] = ["ann", "bob", "cyd"].map(|name| token_of(&hub.issue(name, OWNER)));
    hub.upstream.token("revoked", "").unwrap();
    hub.use_token("gated", "--require-approval");
    hub.register("denied", "denied", json!({}));
    hub.use_token("deleted", "");
    pinnace_in(&hub, "backup backup --plain").ok().unwrap();

    hub.ask("deny clusterregistrations --all");
    hub.register("replaced", "spare", json!({}));
    let request = hub.await_pending("KnownClientID")["metadata"]["name"].take();
    hub.ask(&format!("approve clusterregistration/{}", request.as_str().unwrap()));
    let new_bob = token_of(&hub.issue("bob", &format!("--replace {OWNER}")));
    hub.ask("access revoke ann");
    hub.ask("token revoke revoked");
    hub.admin.run("delete clusterregistrationtoken/deleted cluster/stolen").unwrap();

    // The second time, the database that is replaced is itself a restored one.
    for _ in 0..2 {
        hub.upstream.process.kill();
        let restored = pinnace_in(&hub, "restore backup --force --data data");
        assert!(!restored.stderr.contains(DOUBT), "{restored:?}");
        assert_has(
            &restored.ok().unwrap(),
            &["credential ann", "fleet-default/deleted", "fleet-default/stolen"],
        );
        hub.upstream.restart("").unwrap();

        assert_eq!([&ann, &bob, &new_bob, &cyd].map(|token| admits(&hub, token)), [false, false, true, true]);
        await_names(&hub.admin, "clusterregistrationtokens", &["enrol", "gated"]);
        assert_ne!(hub.register("new", "new", json!({})).0, 200);
        assert_ne!(hub.register("stolen", "stolen", json!({})).0, 200);
        await_names(&hub.admin, "clusters", &["oslo", "replaced"]);
        hub.await_pending("Denied");

        let mut spare = replaced.at(hub.upstream.agent_port);
        spare.credential = format!("{:-<32}", "spare");
        assert_eq!([&kept, &stolen, &replaced, &spare].map(is_enrolled), [true, false, false, true]);
        assert_secrets_work(&hub, &kept);
    }
}

#[test]
fn what_is_revoked_while_a_restore_waits_stays_out_and_its_admin_stays_in() {
    let mut hub = Hub::new("");
    pinnace_in(&hub, "backup backup --plain").ok().unwrap();
    assert_has(
        &pinnace_in(&hub, "restore backup --force --data data").ok().unwrap(),
        &["when it next starts"],
    );

    let ann = hub.issue("ann", OWNER);
    hub.pinnace_as(&ann, "access revoke admin").ok().unwrap();
    ann.run("create secret generic later").unwrap();
    hub.upstream.restart("").unwrap();

    assert!(!admits(&hub, &hub.admin_token()));
    await_names(&ann, "secrets", &["enrol"]);
    assert_has(&hub.upstream.process.log(), &["still revoked: the first admin token"]);
}

#[test]
fn a_revocation_outlasts_a_restore_to_before_its_credential() {
    let mut hub = Hub::new("");
    pinnace_in(&hub, "backup early --plain").ok().unwrap();
    let ann = token_of(&hub.issue("ann", OWNER));
    pinnace_in(&hub, "backup late --plain").ok().unwrap();
    hub.ask("access revoke ann");

    for backup in ["early", "late"] {
        pinnace_in(&hub, &format!("restore {backup} --force --data data")).ok().unwrap();
        hub.upstream.restart("").unwrap();
    }
    assert!(!admits(&hub, &ann) && admits(&hub, &hub.admin_token()));
}

#[test]
fn a_restore_that_cannot_know_of_revocations_says_so_and_revokes_nothing() {
    let mut hub = Hub::new("");
    let caller = hub.caller("oslo", json!({}));
    let ann = token_of(&hub.issue("ann", OWNER));
    pinnace_in(&hub, "backup backup --plain").ok().unwrap();
    hub.upstream.process.kill();

    let into_empty = pinnace_in(&hub, "restore backup --data empty");
    assert_has(&into_empty.stderr, &[DOUBT, "credentials: ann", "fleet-default/enrol", "clusters: 1"]);

    // Neither a fresh install nor a ruin says anything about the backup's credentials.
    std::fs::remove_dir_all(hub.path("data")).unwrap();
    hub.upstream.restart("").unwrap();
    for is_ruined in [false, true] {
        hub.upstream.process.kill();
        if is_ruined {
            std::fs::write(hub.path("data/pinnace.db"), "ruined").unwrap();
            for name in ["data/pinnace.db-wal", "data/pinnace.key"] {
                std::fs::remove_file(hub.path(name)).unwrap();
            }
        }
        assert_has(&pinnace_in(&hub, "restore backup --force --data data").stderr, &[DOUBT]);
        hub.upstream.restart("").unwrap();
        assert!(admits(&hub, &ann) && is_enrolled(&caller));
        await_names(&hub.admin, "clusterregistrationtokens", &["enrol"]);
    }
}

#[test]
fn a_restore_into_postgresql_asks_the_database_that_it_replaces() {
    let [old, new] = [(); 2].map(|()| Postgres::start("").unwrap());
    let mut hub = Hub::new(&format!("--database-url {}", old.url()));
    let ann = token_of(&hub.issue("ann", OWNER));
    let stolen = hub.caller("stolen", json!({}));
    pinnace_in(&hub, "backup backup --plain").ok().unwrap();
    hub.ask("access revoke ann");
    hub.admin.run("delete cluster stolen").unwrap();

    let flags = format!("--database-url {}", new.url());
    let restored = pinnace_in(&hub, &format!("restore backup {flags} --replaces {}", old.url()));
    assert!(!restored.stderr.contains(DOUBT), "{restored:?}");
    hub.upstream.restart(&flags).unwrap();
    assert!(!admits(&hub, &ann) && !is_enrolled(&stolen) && admits(&hub, &hub.admin_token()));
    assert_has(&pinnace_in(&hub, &format!("access recover {flags}")).ok().unwrap(), &["pinnace-recovery"]);
}
