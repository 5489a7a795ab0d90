//! `pinnace diff`.

use std::path::Path;

use crate::fixture::*;
use crate::origin::git;

const TEMPLATE: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data: {tier: "{{ .Values.tier }}", url: "db://app:{{ .Values.password }}@db", site: "{{ .Values.site }}"}
---
apiVersion: v1
kind: Secret
metadata: {name: app}
data: {password: "{{ .Values.password | b64enc }}", pin: "{{ "77" | b64enc }}"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
"#;

fn chart(hub: &Hub, fleet: &str) -> std::path::PathBuf {
    hub.directory(&[
        ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        ("templates/all.yaml", TEMPLATE),
        ("fleet.yaml", fleet),
    ])
}

#[track_caller]
fn diff(hub: &Hub, arguments: &str, directory: &Path, code: i32) -> String {
    let output = run(hub.upstream.command(&format!("diff {arguments}")).unwrap().arg(directory), "").unwrap();
    assert_eq!(output.code, Some(code), "{}{}", output.stdout, output.stderr);
    output.stdout + &output.stderr
}

#[test]
fn each_group_gets_its_diff_once_with_secrets_masked_and_nothing_changes() {
    let hub = Hub::new("");
    for (name, ring, env) in
        [("a", "1", "prod"), ("b", "1", "prod"), ("c", "1", "dev"), ("gone", "0", "dev"), ("new", "2", "dev")]
    {
        let labels = json!({"env": env, "was": (ring != "2").to_string(), "is": (ring != "0").to_string()});
        hub.admin.apply(&resource("Cluster", name, labels, json!({}))).unwrap();
    }
    let old = chart(&hub, "helm: {values: {tier: small, password: first-secret}}");
    assert_has(
        &diff(&hub, "app -l was=true", &old, 1),
        &["app would come to 4 clusters: a, b, c, gone", "+kind: ConfigMap"],
    );
    hub.upstream.apply("app", &old, "-l was=true").unwrap().ok().unwrap();
    assert_has(&diff(&hub, "app", &old, 0), &["no difference", "stays the same on 4 clusters"]);
    let unused = chart(&hub, "helm: {values: {tier: small, password: first-secret, unused: 1}}");
    assert_has(&diff(&hub, "app", &unused, 0), &["the same objects on 4 clusters"]);

    let prod = "targetCustomizations: [{name: prod, clusterSelector: {matchLabels: {env: prod}}, helm: {values: {tier: large}}}]";
    let new = chart(&hub, &format!("helm: {{values: {{tier: small, password: second-secret}}}}\n{prod}"));
    let before = hub.admin.get("bundle app").unwrap()["metadata"]["generation"].take();
    let (text, json) = (diff(&hub, "app -l is=true", &new, 1), diff(&hub, "app -l is=true -o json", &new, 1));
    assert_has(
        &text,
        &[
            "would change on 2 clusters: a, b",
            "would change on 1 cluster: c",
            "would leave 1 cluster: gone",
            "would come to 1 cluster: new",
            "-  password: \"*** (before)\"\n+  password: \"*** (after)\"\n   pin: \"***\"",
            "db://app:*** (after)@db",
            "PersistentVolumeClaim default/data (keep: it may hold data",
        ],
    );
    assert_eq!(text.matches("+  tier: large").count(), 1, "{text}");
    for secret in ["-secret", "Zmlyc3Qtc2VjcmV0", "c2Vjb25kLXNlY3JldA", "Nzc="] {
        assert!(!text.contains(secret) && !json.contains(secret), "{secret} is in {text}");
    }
    let groups = serde_json::from_str::<Value>(&json).unwrap()["bundles"][0]["groups"].take();
    assert!(
        groups
            .as_array()
            .unwrap()
            .iter()
            .map(|group| &group["change"])
            .eq(["lose", "gain", "alter", "alter"].iter())
    );
    assert_eq!(hub.admin.get("bundle app").unwrap()["metadata"]["generation"], before);

    let own = chart(&hub, "helm: {values: {tier: small, password: first-secret, site: '${ .ClusterName }'}}");
    assert_has(
        &diff(&hub, "app --max-renders 1", &own, 2),
        &["+  site: a", "is not compared on 3 clusters: b, c, gone", "--max-renders is used up"],
    );
    let broken = chart(&hub, "helm: {values: {password: x, site: '${ .ClusterLabels.absent }'}}");
    assert_has(&diff(&hub, "app", &broken, 2), &["would fail on 4 clusters", "absent is not set"]);
    let risky = [
        ("fleet.yaml", "{namespace: own, deleteNamespace: true, deleteDataResources: true}"),
        ("a.yaml", &config_map("a", "1")),
    ];
    hub.send("risky", "-l env=prod", &risky);
    assert_has(
        &diff(&hub, "risky -l env=none", &hub.directory(&risky), 1),
        &["Namespace own (remove: with all in it"],
    );
    let role =
        ("b.yaml", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r}}");
    assert_has(
        &diff(&hub, "risky", &hub.directory(&[risky[0], risky[1], role]), 2),
        &["an agent would refuse"],
    );
    assert_has(&diff(&hub, "app", Path::new("/nonexistent"), 2), &["/nonexistent"]);
}

#[test]
fn a_work_tree_is_read_as_its_gitrepo_would_read_it() {
    let hub = Hub::new("--allow-local-repos");
    let caller = hub.caller("a", json!({}));
    let work = hub.directory(&[
        ("apps/one/a.yaml", &config_map("one", "1")),
        ("apps/two/a.yaml", &config_map("two", "1")),
        ("other/a.yaml", &config_map("x", "1")),
    ]);
    let commit = || ["add .", "commit -m next"].map(|step| git(&work, step));
    git(&work, "init");
    commit();
    let spec = json!({"repo": work, "paths": ["apps/*"], "targetNamespace": "shop", "pollingInterval": "1s", "targets": [{"clusterSelector": {}}]});
    hub.admin.apply(&resource("GitRepo", "shop", json!({}), spec)).unwrap();
    caller.await_bundles(&["shop-apps-one", "shop-apps-two"]);
    diff(&hub, "shop", &work.join("other"), 0);
    assert_has(&diff(&hub, "shpo", &work, 2), &["did you mean the GitRepo shop?"]);
    assert_has(&refused(Ok(hub.pinnace("explain shop"))), &["is a GitRepo", "shop-apps-one, shop-apps-two"]);

    write_files(&work, &[("apps/one/a.yaml", &config_map("one", "2"))]);
    std::fs::remove_dir_all(work.join("apps/two")).unwrap();
    let text = diff(&hub, "gitrepo/shop", &work, 1);
    assert_has(
        &text,
        &[
            "ConfigMap shop/one (alter)",
            "-  key: \"1\"\n+  key: \"2\"",
            "shop-apps-two would leave 1 cluster: a",
            "ConfigMap shop/two (remove)",
        ],
    );

    // While it is rolled back, clusters have the earlier version, and keep it unless the source changes.
    commit();
    hub.await_answer("status shop-apps-one", &["version 2"]);
    hub.ask("rollback shop-apps-one");
    diff(&hub, "shop", &work, 0);
    write_files(&work, &[("apps/one/fleet.yaml", "keepResources: true")]);
    assert_has(&diff(&hub, "shop", &work, 1), &["+keepResources: true"]);
    write_files(&work, &[("apps/one/a.yaml", &config_map("one", "3"))]);
    assert_has(&diff(&hub, "shop", &work, 1), &["-  key: \"1\"\n+  key: \"3\""]);
    write_files(&work, &[("apps/one/a.yaml", "kind: [")]);
    assert_has(&diff(&hub, "shop", &work, 2), &["apps/one/a.yaml"]);
}
