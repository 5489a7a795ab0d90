//! Tokens, and how an agent becomes a Cluster.

use pinnace_crds::names;

use crate::fixture::*;

#[test]
fn a_token_made_with_kubectl_enrols_an_agent_under_the_kube_system_uid() {
    let hub = Hub::new("");
    let team = hub.admin.in_namespace("team");
    team.apply(&resource("ClusterRegistrationToken", "shops", json!({}), json!({"ttl": "240h"}))).unwrap();
    assert!(await_field(&team, "clusterregistrationtoken shops", "/status/secretName", "shops")["status"]["expires"].is_string());
    let values = team.run("get secret shops -o go-template={{.data.values|base64decode}}").unwrap();
    assert_has(
        &values,
        &["apiServerURL: https://127.0.0.1:", "apiServerCA: |", "token: ", "clusterNamespace: team"],
    );
    std::fs::write(&hub.bootstrap, values).unwrap();

    let reserved = "--label fleet.cattle.io/cluster=x --label management.cattle.io/cluster-display-name=oslo";
    let mut site = Site::start(hub, shared_plane(), &format!("--label env=prod {reserved}"));
    site.agent.await_log("management.cattle.io/cluster-display-name is reserved").unwrap();
    let client_id = site.edge.run("get namespace kube-system -o jsonpath={.metadata.uid}").unwrap();
    let name = names::cluster(&client_id);
    let labels = json!({"env": "prod", "fleet.cattle.io/cluster": name, "management.cattle.io/cluster-display-name": name});
    let cluster = await_field(
        &team,
        &format!("cluster {name}"),
        "/status/agent/namespace",
        format!("{}-agent", site.id),
    );
    assert_eq!((&cluster["metadata"]["labels"], &cluster["spec"]["clientID"]), (&labels, &json!(client_id)));
    assert!(cluster["status"]["agent"]["lastSeen"].is_string());
    let fingerprint = &cluster["status"]["credential"]["fingerprint"];
    assert_eq!(
        team.get("clusterregistrations").unwrap()["items"][0]["status"],
        json!({"clusterName": name, "granted": true, "sourceAddress": "127.0.0.1", "credentialFingerprint": fingerprint})
    );

    // The stored credential is enough from now on, and labels count only at creation.
    team.run("delete clusterregistrationtoken shops").unwrap();
    await_names(&team, "secrets", &[]);
    site.restart_agent("--label env=changed");
    site.agent.await_log("connected to the upstream").unwrap();
    assert_eq!(team.get(&format!("cluster {name}")).unwrap()["metadata"]["labels"], labels);
}

#[test]
fn a_cluster_made_beforehand_is_claimed_and_keeps_its_labels() {
    let hub = Hub::new("");
    hub.admin
        .apply(&resource("Cluster", "oslo", json!({"env": "prod"}), json!({"clientID": "box-7"})))
        .unwrap();
    await_field(&hub.admin, "cluster oslo", "/status/display/state", "WaitCheckIn");
    let site = Site::start(hub, shared_plane(), "--client-id box-7 --label env=mine");
    site.admin.run("wait --for=condition=Ready cluster/oslo").unwrap();
    await_names(&site.admin, "clusters", &["oslo"]);
    await_names(&site.admin, "clusters -l env=prod", &["oslo"]);
}

#[test]
fn repeats_are_harmless_and_another_credential_is_not_granted() {
    let hub = Hub::new("");
    let first = hub.register("box", "first", json!({"env": "prod"}));
    for _ in 0..10 {
        assert_eq!(hub.register("box", "first", json!({"env": "other"})), first);
        let (code, refusal) = hub.register("box", "second", json!({}));
        assert_eq!((code, &refusal["reason"]), (403, &json!("NotGranted")));
    }
    await_names(&hub.admin, "clusters -l env=prod", &[&names::cluster("box")]);
    assert_eq!(
        hub.admin.run("get clusterregistrations -o jsonpath={.items[*].status.granted}").unwrap(),
        "false true"
    );
    assert_has(&hub.admin.run("get clusterregistrations").unwrap(), &["with another credential"]);
    let poll = |credential: &str| {
        answer(hub.http().get(hub.agent_url("/v1/desired")).bearer_auth(format!("{credential:-<32}"))).0
    };
    assert_eq!((poll("first"), poll("second")), (200, 401));
}

#[test]
fn each_way_of_failing_to_enrol_names_its_cause() {
    let (hub, stranger) = (Hub::new(""), Hub::new(""));
    let brief = std::fs::read(hub.upstream.token("brief", "--ttl 4s").unwrap()).unwrap();
    let expired = pinnace_yaml::read_one(&brief).unwrap().0["token"].take();
    await_names(&hub.admin, "clusterregistrationtokens,secrets", &["enrol", "enrol"]);

    let mut site = Site::start(stranger, shared_plane(), "");
    for (key, value, expected) in [
        ("token", json!("nonsense"), "the registration token is unknown"),
        ("apiServerCA", site.values["apiServerCA"].clone(), "is not signed by the CA in apiServerCA"),
        ("apiServerURL", json!(format!("https://127.0.0.1:{}", free_port().unwrap())), "Connection refused"),
        ("apiServerURL", json!(hub.admin_url("")), "is not a Pinnace upstream's"),
        ("apiServerCA", json!("text"), "apiServerCA does not hold valid PEM"),
        ("token", expired, "the registration token brief expired at"),
        ("apiServerURL", Value::Null, "the key apiServerURL is missing"),
    ] {
        let mut values = hub.values.clone();
        values[key] = value;
        std::fs::write(&site.bootstrap, pinnace_yaml::write(&values)).unwrap();
        site.restart_agent("");
        site.agent.await_log(expected).unwrap();
        assert_has(
            &refused(run(
                command("pinnace-sim").unwrap().args(["--agents", "1", "--bootstrap"]).arg(&site.bootstrap),
                "",
            )),
            &[expected],
        );
    }
    await_names(&hub.admin, "clusters,clusterregistrations -l pinnace/reason!=ExpiredToken", &[]);
}
