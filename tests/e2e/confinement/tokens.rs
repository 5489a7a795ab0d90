//! What a registration token gives, and for how long.

use jiff::{SignedDuration, Timestamp};
use pinnace_crds::names;

use crate::fixture::*;

fn labels_of(hub: &Hub, client_id: &str) -> Value {
    let cluster = hub.admin.get(&format!("cluster {}", names::cluster(client_id))).unwrap();
    let mut labels = cluster["metadata"]["labels"].as_object().unwrap().clone();
    labels.retain(|key, _| !key.contains('/'));
    labels.into()
}

#[track_caller]
fn approve_by_name(hub: &Hub, reason: &str) {
    let request = hub.await_pending(reason);
    hub.ask(&format!("approve clusterregistration/{}", request["metadata"]["name"].as_str().unwrap()));
}

#[test]
fn a_box_does_not_get_another_tokens_label_by_asking() {
    let mut hub = Hub::new("");
    hub.register("early", "early", json!({"env": "prod"}));
    assert_eq!(labels_of(&hub, "early"), json!({"env": "prod"}), "no token fixes it yet");

    hub.use_token("prod", "--label env=prod");
    hub.use_token("dev", "--label pool=dev");
    let (code, enrolled) = hub.register("box", "box", json!({"env": "prod", "site": "oslo"}));
    assert_eq!(code, 200);
    assert_has(&enrolled["warnings"].to_string(), &["env=prod, so it was not set"]);
    assert_has(&hub.ask("audit"), &["env=prod, so it was not set"]);

    hub.register("box", "box", json!({"env": "prod"}));
    assert_eq!(labels_of(&hub, "box"), json!({"pool": "dev", "site": "oslo"}));

    hub.register("bench", "bench", json!({"env": "lab"}));
    assert_eq!(labels_of(&hub, "bench"), json!({"env": "lab", "pool": "dev"}));

    hub.admin.run(&format!("delete cluster {}", names::cluster("box"))).unwrap();
    hub.register("box", "box", json!({"env": "prod"}));
    approve_by_name(&hub, "DeletedCluster");
    assert_eq!(labels_of(&hub, "box"), json!({"pool": "dev", "site": "oslo"}));
}

#[test]
fn a_label_stays_fixed_after_its_token_has_expired_or_been_revoked() {
    let mut hub = Hub::new("");
    hub.use_token("unused", "--label zone=a");
    hub.use_token("late", "--label tier=payments");
    hub.use_token("prod", "--label env=prod");
    hub.register("shop", "shop", json!({}));

    hub.ask("token revoke prod");
    hub.ask("token revoke unused");
    hub.admin.run(r#"patch clusterregistrationtoken late --type merge -p {"spec":{"ttl":"1ms"}}"#).unwrap();
    await_names(&hub.admin, "clusterregistrationtokens", &["enrol"]);

    hub.use_token("dev", "");
    hub.register("box", "box", json!({"env": "prod", "tier": "payments", "zone": "a"}));
    assert_eq!(labels_of(&hub, "box"), json!({"zone": "a"}));
}

#[test]
fn neither_a_claim_nor_a_bulk_approval_gives_another_tokens_label() {
    let mut hub = Hub::new("");
    hub.use_token("careful", "--require-approval");
    hub.register("waiting", "waiting", json!({"env": "prod"}));
    hub.await_pending("ApprovalRequired");

    hub.use_token("prod", "--label env=prod");
    hub.ask("approve clusterregistrations --all");
    assert_eq!(labels_of(&hub, "waiting"), json!({}));

    for name in ["oslo", "bergen"] {
        hub.admin
            .apply(&resource("Cluster", name, json!({"env": "prod"}), json!({"clientID": name})))
            .unwrap();
    }
    assert_eq!(hub.register("bergen", "bergen", json!({})).0, 200);

    hub.use_token("dev", "--label pool=dev");
    assert_eq!(hub.register("oslo", "oslo", json!({})).0, 403);
    assert_has(&refused(Ok(hub.pinnace("approve clusterregistrations --all"))), &["another token's"]);

    approve_by_name(&hub, "FixedLabel");
    assert_eq!(hub.register("oslo", "oslo", json!({})).0, 200);
}

#[test]
fn a_token_without_a_ttl_expires_and_says_when() {
    let mut hub = Hub::new("");
    for (name, spec) in [("plain", json!({})), ("lasting", json!({"ttl": "0s"}))] {
        hub.admin.apply(&resource("ClusterRegistrationToken", name, json!({}), spec)).unwrap();
    }
    let expiry = |hub: &Hub, name: &str| {
        let token =
            await_field(&hub.admin, &format!("clusterregistrationtoken {name}"), "/status/secretName", name);
        token["status"]["expires"].as_str().map(|time| time.parse::<Timestamp>().unwrap())
    };

    let first = expiry(&hub, "plain").unwrap();
    let left = first.duration_since(Timestamp::now());
    assert!((SignedDuration::from_hours(23)..=SignedDuration::from_hours(24)).contains(&left), "{left}");
    assert_eq!(expiry(&hub, "lasting"), None);

    hub.upstream.restart("").unwrap();
    hub.use_token("later", "");
    assert_eq!(expiry(&hub, "plain"), Some(first));

    // It is now as those that are stored with no end.
    hub.admin.run(r#"patch clusterregistrationtoken lasting --type merge -p {"spec":{"ttl":null}}"#).unwrap();
    await_that("it gets an end", || expiry(&hub, "lasting").is_some());
    assert!(expiry(&hub, "lasting").unwrap().duration_since(first) > SignedDuration::from_hours(28 * 24));
}

#[test]
fn a_retired_box_comes_back_only_by_name_even_with_its_token_and_a_new_credential() {
    let mut hub = Hub::new("");
    for name in ["kept", "wiped", "reinstalled"] {
        hub.register(name, name, json!({}));
    }
    hub.admin.run("delete clusters --all").unwrap();

    assert_eq!(hub.register("kept", "kept", json!({})).0, 403);
    assert_eq!(hub.register("wiped", "another", json!({})).0, 403);
    for flags in ["--all", "--all --as-new", "-l pinnace/reason=DeletedCluster"] {
        let refusal = refused(Ok(hub.pinnace(&format!("approve clusterregistrations {flags}"))));
        assert_has(&refusal, &["only an approval by name", "2 of 2"]);
    }
    await_names(&hub.admin, "clusters", &[]);

    approve_by_name(&hub, "DeletedCluster");
    approve_by_name(&hub, "DeletedCluster");
    assert_eq!(hub.register("kept", "kept", json!({})).0, 200);

    hub.use_token("fresh", "");
    assert_eq!(hub.register("reinstalled", "its-second", json!({})).0, 200);
}
