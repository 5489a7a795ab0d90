//! `pinnace status`.

use crate::fixture::*;

const DISPLAY_NAME: &str = "management.cattle.io/cluster-display-name";

#[test]
fn many_clusters_with_one_error_are_one_line_that_leads_to_them() {
    let hub = Hub::new("");
    let at_once = ("fleet.yaml", "rolloutStrategy: {maxUnavailable: 100%}");
    hub.send("till", "--all-clusters", &[("a.yaml", &config_map("a", "poison")), at_once]);
    hub.send("web", "--all-clusters", &[("a.yaml", &config_map("b", "1"))]);
    hub.admin.apply(&resource("Cluster", "unborn", json!({}), json!({}))).unwrap();
    let _sim = hub.simulate("--agents 60 --fail-on poison");
    let mut silent = hub.simulate("--agents 3 --poll-wait 2s");
    hub.await_answer("status", &["63 online (3 ready, 0 updating, 60 failing)"]);
    silent.kill();
    hub.upstream.token("gated", "--require-approval").unwrap();
    let _gated = Process::start(
        command("pinnace-sim")
            .unwrap()
            .arg("--bootstrap")
            .arg(hub.path("gated.yaml"))
            .args(["--agents", "2"]),
        &hub.path("gated.log"),
    );
    let screen = hub.await_answer(
        "status",
        &[
            "64 clusters: 60 online (0 ready, 0 updating, 60 failing), 3 offline, 1 pending",
            "60 clusters ErrApplied till a simulated failure",
            "3 clusters Offline",
            "2 enrolments Unapproved",
            "till version 1",
        ],
    );
    assert!(screen.lines().count() <= 24 && screen.matches("simulated").count() == 1, "{screen}");

    let cause = hub.ask_json("status")["causes"][0]["id"].take();
    assert_eq!(
        hub.ask_json(&format!("status --cause {}", cause.as_str().unwrap()))["clusters"]
            .as_array()
            .unwrap()
            .len(),
        60
    );
    assert_has(&hub.ask("status --health pending"), &["unborn", "1 cluster\n"]);
    assert_eq!(hub.ask_json("status web --health failing")["total"], 0);
    assert_eq!(hub.ask_json("status --search SIMULATED")["total"], 60);

    let waited =
        hub.upstream.apply("web", &hub.directory(&[("a.yaml", &config_map("b", "2"))]), "--wait").unwrap();
    assert_has(&waited.stderr, &["not waiting for 4 offline"]);

    hub.admin.run("delete cluster unborn").unwrap();
    hub.send("till", "", &[("a.yaml", &config_map("a", "2"))]);
    hub.await_answer(
        "status",
        &["63 clusters: 60 online (60 ready, 0 updating, 0 failing), 3 offline, 0 pending"],
    );
    assert_has(&refused(Ok(hub.pinnace("status til"))), &["did you mean \"till\"?", "no cluster \"til\""]);
}

#[test]
fn a_bundle_and_a_cluster_show_their_resources_and_their_words_stay_text() {
    let hub = Hub::new("");
    hub.send("web", "--all-clusters", &[("a.yaml", &config_map("a", "1"))]);
    for (name, shown, address) in [("c1", "oslo", "10.0.0.1"), ("c2", "lund", "10.7.7.7")] {
        let caller = hub.caller(name, json!({DISPLAY_NAME: shown, "env": "prod"}));
        let why = format!("{shown} cannot reach {address}\u{202e}\u{1b}[2J");
        let object = json!({"kind": "Deployment", "namespace": "shop", "name": "web", "summary": {"error": true, "message": [why]}});
        caller.report(
            &caller.await_bundles(&["web"])["deployments"][0],
            json!({"nonReadyStatus": [object], "resourceCounts": {"desiredReady": 3, "ready": 2}}),
        );
    }
    let bundle = hub.await_answer(
        "status web",
        &[
            "2 clusters NotReady web",
            "Deployment shop/web Failing 2 clusters on oslo: oslo cannot reach",
            "NewVersion",
        ],
    );
    let cluster = hub.await_answer(
        "status lund",
        &[
            "Cluster lund (c2) in fleet-default NotReady",
            "env=prod",
            "web NotReady 2/3 objects ready",
            "10.7.7.7\\u202e",
        ],
    );
    assert!(
        ![bundle, cluster, hub.ask("status"), hub.ask("status -o json")]
            .concat()
            .contains(['\u{1b}', '\u{202e}'])
    );
    assert_eq!(hub.ask_json("status cluster c1")["deployments"][0]["resources"][0]["name"], "web");

    assert_has(&hub.ask("rotate cluster/lund"), &["c2"]);
    assert_has(&hub.ask("audit cluster/lund"), &["order-rotation", "cluster/c2"]);
    assert_eq!(hub.ask_json("status -l env=prod")["total"], 2);

    hub.admin.run(&format!("label cluster c2 {DISPLAY_NAME}=oslo --overwrite")).unwrap();
    assert_has(
        &refused(Ok(hub.pinnace("status cluster/oslo"))),
        &["2 clusters have the display name", "c1, c2"],
    );
}

#[test]
fn colour_is_for_a_terminal_alone() {
    let hub = Hub::new("");
    let on_terminal = |variable: &str| {
        let mut script = system_command("script").unwrap();
        script.env("KUBECONFIG", &hub.admin.kubeconfig).env(variable, "1");
        run(
            script.args(["-qec", &format!("{} status", program("pinnace").unwrap().display()), "/dev/null"]),
            "",
        )
        .unwrap()
        .ok()
        .unwrap()
    };
    assert_has(&on_terminal("OTHER"), &["\u{1b}[1m0 clusters"]);
    assert!(!on_terminal("NO_COLOR").contains('\u{1b}') && !hub.ask("status").contains('\u{1b}'));
}

#[test]
fn a_watch_follows_the_fleet_also_over_a_restart() {
    let mut hub = Hub::new("");
    let mut watch =
        Process::start(&mut hub.upstream.command("status --watch -o json").unwrap(), &hub.path("watch.log"))
            .unwrap();
    watch.await_log(r#""total":0"#).unwrap();
    hub.caller("one", json!({}));
    watch.await_log(r#""total":1"#).unwrap();
    hub.upstream.restart("").unwrap();
    hub.caller("two", json!({}));
    let line: Value = serde_json::from_str(&watch.await_log(r#""online":2"#).unwrap()).unwrap();
    assert_eq!(line["clusters"]["total"], 2);
}
