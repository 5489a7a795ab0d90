//! The audit log, and the events that kubectl shows.

use crate::fixture::*;

fn the_log_says_who_changed_what_and_describe_shows_it(flags: &str) {
    let mut hub = Hub::new(flags);
    let ann = hub.issue("ann", "--role admin -A");
    let caller = hub.caller("c1", json!({"env": "dev"}));
    ann.run("label cluster c1 env=prod --overwrite").unwrap();
    ann.run("label cluster c1 env=prod --overwrite").unwrap();
    ann.run("label cluster c1 never=done --dry-run=server").unwrap();
    ann.run("create secret generic login --from-literal password=hush").unwrap();
    ann.run(r#"patch secret login -p {"stringData":{"password":"hush2"}}"#).unwrap();
    hub.send("web", "--all-clusters", &[("a.yaml", &config_map("a", "1"))]);
    caller.report(&caller.await_bundles(&["web"])["deployments"][0], json!({}));
    hub.await_ready("web");
    hub.send("web", "", &[("a.yaml", &config_map("a", "hush")), ("fleet.yaml", "helm: {values: {k: hush}}")]);
    await_that("the order has come", || caller.await_bundles(&["web"])["deployments"][0]["generation"] == 2);
    caller.report(&caller.await_bundles(&["web"])["deployments"][0], json!({"error": "the cluster says no"}));
    hub.await_message("web", &["says no"]);
    hub.pinnace_as(&ann, "rollback web").ok().unwrap();
    hub.use_token("gated", "--require-approval");
    hub.register("box-7", "box-7", json!({}));
    hub.pinnace_as(&ann, "approve --all").ok().unwrap();
    hub.ask(&format!("backup --plain {}", hub.path("copy").display()));

    let log = hub.await_answer(
        "audit",
        &[
            "admin 127.0.0.1 create credential/ann admin of all namespaces",
            "token:enrol 127.0.0.1 enrol fleet-default cluster/c1 client ID \"c1\"",
            "ann 127.0.0.1 update fleet-default cluster/c1 label env=prod (was dev)\n",
            "secret/login data.password\n",
            "update fleet-default bundle/web by pinnace apply web: spec.helm.values, spec.resources\n",
            "ann 127.0.0.1 rollback fleet-default bundle/web from version 2 to version 1",
            "ann 127.0.0.1 approve fleet-default clusterregistration/",
            "client ID \"box-7\"",
            "backup upstream",
        ],
    );
    assert!(!log.contains("hush") && !log.contains("never") && log.matches("env=prod").count() == 1, "{log}");
    let count = |flags: &str| hub.ask_json(&format!("audit {flags}"))["entries"].as_array().unwrap().len();
    assert_eq!(
        [
            "cluster/c1",
            "clusters --actor ann",
            "--limit 2",
            "credentials -n fleet-default",
            "secret --since 1h --limit 0"
        ]
        .map(count),
        [3, 2, 2, 0, 2]
    );

    let described = |object: &str| squeezed(&hub.admin.run(&format!("describe {object}")).unwrap());
    await_that("the rollback is an event", || described("bundle web").contains("Warning RolledBack"));
    assert_has(
        &described("bundle web"),
        &[
            "Normal NewVersion",
            "version 2 is for 1 cluster",
            "version 1 has rolled out",
            "ann from version 2",
        ],
    );
    assert_has(
        &described("cluster c1"),
        &["Normal Enrol", "ann label env=prod", "Warning ErrApplied", "says no"],
    );
    assert!(!described("cluster c1").contains("NewVersion"));
    assert_has(&hub.admin.run("events --for bundle/web --types Warning").unwrap(), &["RolledBack"]);
    assert_has(
        &hub.admin.run("get events -A --field-selector type=Warning").unwrap(),
        &["cluster/c1", "bundle/web"],
    );
}

#[test]
fn on_sqlite() {
    the_log_says_who_changed_what_and_describe_shows_it("");
}

#[test]
fn on_postgresql() {
    let postgres = Postgres::start("").unwrap();
    the_log_says_who_changed_what_and_describe_shows_it(&format!("--database-url {}", postgres.url()));
}
