//! Many agents on one upstream, and many objects on one agent. These count; they do not time.

use std::time::Duration;

use crate::fixture::*;

#[test]
fn two_thousand_simulated_agents_enrol_take_a_bundle_and_are_counted_ready() {
    let hub = Hub::new("");
    hub.admin
        .apply(&resource(
            "ClusterGroup",
            "sims",
            json!({}),
            json!({"selector": {"matchLabels": {"kind": "sim"}}}),
        ))
        .unwrap();
    let mut sim = hub.simulate("--agents 2000 --label kind=sim");
    sim.await_log("2000/2000 agents enrolled").unwrap();
    let sockets = std::fs::read_dir(format!("/proc/{}/fd", sim.id()))
        .unwrap()
        .filter_map(|entry| entry.unwrap().path().read_link().ok());
    assert!(
        sockets.filter(|target| target.to_string_lossy().starts_with("socket:")).count() >= 2000,
        "each has its own connection"
    );

    let output =
        hub.upstream.apply("hello", &repository().join("examples/hello"), "-l kind=sim --wait").unwrap();
    assert_has(&output.ok().unwrap(), &["it targets 2,000 clusters", "ready on 2000/2000 clusters"]);
    sim.await_log("2000 deployments ready, 4000 downloads verified").unwrap();
    await_field(&hub.admin, "clustergroup sims", "/status/display/readyClusters", "2000/2000");
    assert_eq!(hub.admin.run("get bundledeployments -A --no-headers").unwrap().lines().count(), 2000);
    await_that("each Cluster's status has had its turn", || {
        let counts = hub.admin.run("get clusters -o jsonpath={..display.readyBundles}").unwrap();
        counts.split(' ').filter(|count| *count == "1/1").count() == 2000
    });
    hub.admin.run("delete bundle hello").unwrap();
    await_names(&hub.admin, "bundledeployments -A", &[]);
}

#[test]
fn an_idle_agent_writes_nothing_and_never_reads_secrets_that_are_not_ours() {
    // A control plane of its own, so that the other tests need not wade through these Secrets.
    let folder = tempfile::tempdir().unwrap();
    let plane = ControlPlane::start(folder.path()).unwrap();
    let (api, url) = direct(&plane.kubectl);
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let create = |number| {
                api.post(format!("{url}/api/v1/namespaces/default/secrets"))
                    .body(json!({"metadata": {"name": format!("s{number}")}}).to_string())
            };
            scope.spawn(move || {
                (thread..5000).step_by(8).for_each(|number| assert_eq!(answer(create(number)).0, 201))
            });
        }
    });
    let site = Site::start(Hub::new(""), folder.path(), "");
    let bundle = |number: usize| {
        let objects = (number..565).step_by(68).map(|object| {
            format!(
                "---\n{{apiVersion: v1, kind: {}, metadata: {{name: o{object}}}}}\n",
                ["Secret", "ConfigMap"][object % 2]
            )
        });
        let spec = json!({"namespace": site.id, "targets": [{"clusterSelector": {}}], "resources": [{"name": "a.yaml", "content": objects.collect::<String>()}]});
        resource("Bundle", &format!("b{number}"), json!({}), spec)
    };
    site.admin.attempt("create -f -", &(0..68).map(bundle).collect::<String>()).unwrap().ok().unwrap();
    await_field(&site.admin, "clusters", "/items/0/status/resourceCounts/ready", 565);

    // Idleness shows only over a stretch of time.
    let (requests, writes, revision) = (site.requests().len(), site.writes().len(), site.revision());
    std::thread::sleep(Duration::from_secs(10));
    assert_eq!((site.writes().len(), site.revision()), (writes, revision));
    assert!(site.requests().len() - requests < 10, "{:#?}", &site.requests()[requests..]);
    let audit = std::fs::read_to_string(ControlPlane::audit_log(folder.path())).unwrap();
    let lists: Vec<_> = audit
        .lines()
        .filter(|event| event.contains("/secrets?") && !event.contains(r#""verb":"create""#))
        .collect();
    // The second is for a Helm release of a bundle's name.
    let is_narrow = |event: &&str| {
        event.contains("labelSelector=pinnace") || event.contains("labelSelector=owner%3Dhelm%2Cname%3D")
    };
    assert!(!lists.is_empty() && lists.iter().all(is_narrow));
}
