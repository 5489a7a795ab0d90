//! Metrics and alert rules, as the real promtool judges them.

use crate::fixture::*;

fn promtool(arguments: &str, input: &str) {
    run(system_command("promtool").unwrap().current_dir(repository()).args(arguments.split(' ')), input)
        .unwrap()
        .ok()
        .unwrap();
}

/// None for a 404.
fn scrape(port: u16) -> Option<String> {
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let reply = client.get(format!("http://127.0.0.1:{port}/metrics")).send().unwrap();
    (reply.status() != 404).then(|| reply.text().unwrap())
}

#[track_caller]
fn await_series(port: u16, series: &[&str]) -> String {
    let found = eventually(|| {
        let text = scrape(port).unwrap();
        ensure!(
            series.iter().all(|series| text.lines().any(|line| line == *series)),
            "{series:?} are not all in:\n{text}"
        );
        Ok(text)
    });
    found.unwrap()
}

/// The metrics that a text names.
fn named(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("pinnace_") || word.starts_with("process_"))
        .collect()
}

#[test]
fn both_programs_have_all_that_their_alerts_and_the_manual_name() {
    let (upstream, agent) = (free_port().unwrap(), free_port().unwrap());
    let listen = format!("--metrics-listen 127.0.0.1:{upstream}");
    let mut site =
        Site::start(Hub::new(&listen), shared_plane(), &format!("--health-listen 127.0.0.1:{agent}"));
    site.deploy("app", "", &config_map("a", "1"));
    assert_eq!(scrape(agent), None);
    site.restart_agent(&format!("--health-listen 127.0.0.1:{agent} --metrics"));
    site.agent.await_log("connected to the upstream").unwrap();
    site.prove_repair("a");
    site.admin.apply(&resource("GitRepo", "lost", json!({}), json!({"repo": "/nowhere"}))).unwrap();
    let of_agent = await_series(
        agent,
        &[
            "pinnace_agent_connected 1",
            "pinnace_agent_repairs_total 1",
            r#"pinnace_agent_deployments{state="Ready"} 1"#,
        ],
    );
    let of_upstream = await_series(
        upstream,
        &[
            "pinnace_leader 1",
            "pinnace_enrolments_total 1",
            r#"pinnace_clusters{fleet_namespace="fleet-default",health="ready"} 1"#,
            r#"pinnace_bundle_deployments{bundle="app",fleet_namespace="fleet-default",state="Ready"} 1"#,
            r#"pinnace_gitrepo_failing{fleet_namespace="fleet-default",gitrepo="lost"} 1"#,
        ],
    );
    assert!(!of_upstream.contains("cluster="));
    site.admin.run("delete gitrepo lost").unwrap();
    assert!(!scrape(upstream).unwrap().contains("lost"));
    assert!(!of_upstream.contains("pinnace_mirror"));
    let (away, server) =
        (site.path("away.kubeconfig"), format!("https://127.0.0.1:{}", free_port().unwrap()));
    let kubeconfig = json!({
        "clusters": [{"name": "a", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}], "current-context": "a",
    });
    std::fs::write(&away, kubeconfig.to_string()).unwrap();
    site.upstream
        .restart(&format!("{listen} --metrics-per-cluster --mirror-kubeconfig {}", away.display()))
        .unwrap();
    let per_cluster = await_series(upstream, &["pinnace_mirror_connected 0"]);
    assert_has(&per_cluster, &["pinnace_cluster_health{cluster=\"cluster-"]);

    let read = |path: &str| std::fs::read_to_string(repository().join(path)).unwrap();
    for text in [&of_upstream, &per_cluster, &of_agent] {
        promtool("check metrics", text);
    }
    for (chart, text) in [("upstream", &format!("{of_upstream}{per_cluster}")), ("agent", &of_agent)] {
        let rules = read(&format!("charts/pinnace-{chart}/alerts.yaml"));
        named(&rules).into_iter().for_each(|name| assert_has(text, &[&format!("# TYPE {name} ")]));
    }
    let all = [of_upstream, of_agent, per_cluster].concat();
    let mut served =
        Vec::from_iter(all.lines().filter(|line| line.starts_with("# TYPE pinnace_")).flat_map(named));
    let manual = read("docs/metrics.md");
    let mut documented =
        Vec::from_iter(named(&manual).into_iter().filter(|name| name.starts_with("pinnace_")));
    for names in [&mut served, &mut documented] {
        names.sort();
        names.dedup();
    }
    assert_eq!(served, documented);
}

#[test]
fn each_alert_fires_when_it_should() {
    promtool("check rules charts/pinnace-upstream/alerts.yaml charts/pinnace-agent/alerts.yaml", "");
    promtool("test rules tests/alerts.yaml", "");
}
