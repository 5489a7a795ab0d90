//! `pinnace-agent status`.

use rustix::process::Signal;

use crate::fixture::*;

fn status(site: &Site, values: Value, flags: &str) -> Output {
    let (mut all, path) = (site.values.clone(), site.path("tried.yaml"));
    all.as_object_mut().unwrap().extend(values.as_object().unwrap().clone());
    std::fs::write(&path, all.to_string()).unwrap();
    let mut command = command("pinnace-agent").unwrap();
    command
        .env("PINNACE_BOOTSTRAP", path)
        .env("PINNACE_NAMESPACE", format!("{}-agent", site.id))
        .env("KUBECONFIG", &site.edge.kubeconfig);
    run(command.arg("status").args(flags.split_whitespace()), "").unwrap()
}

#[track_caller]
fn await_status(site: &Site, parts: &[&str]) {
    let found = eventually(|| {
        let text = squeezed(&status(site, json!({}), "").ok()?);
        ensure!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in:\n{text}");
        Ok(())
    });
    found.unwrap();
}

#[test]
fn it_says_what_is_deployed_when_contact_ended_and_which_step_fails() {
    let mut site = Site::new();
    site.deploy("app", "", &[config_map("a", "1"), workload("web", "", "")].concat());
    await_status(
        &site,
        &[
            "runs as process",
            "no poll has failed since",
            "ok credential",
            "app NotReady 1/2 objects ready",
            "InProgress Deployment",
        ],
    );

    site.deploy("lax", "correctDrift: {enabled: false}", &config_map("b", "1"));
    site.edge.run(r#"patch configmap b -p {"data":{"key":"edited"}}"#).unwrap();
    site.publish("odd", "", &widget("absent.example.com", "w", "{}"));
    await_status(
        &site,
        &["lax Modified 0/1", "data.key changed by kubectl-patch", "odd ErrApplied", "Widget"],
    );

    let failing = |values: Value| {
        let report: Value = serde_json::from_str(&status(&site, values, "-o json").ok().unwrap()).unwrap();
        Vec::from_iter(
            report["steps"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|step| step["ok"] == false)
                .map(|step| step["step"].clone()),
        )
    };
    let other = Hub::new("");
    assert_eq!(failing(json!({"token": null})), ["values"]);
    assert_eq!(
        failing(json!({"apiServerURL": format!("https://127.0.0.1:{}", free_port().unwrap())})),
        ["connection"]
    );
    assert_eq!(failing(json!({"apiServerURL": other.agent_url("")})), ["tls"]);
    assert_eq!(failing(json!({"apiServerURL": site.admin_url("")})), ["upstream"]);
    assert_eq!(failing(other.values.clone()), ["credential"]);
    assert!(!site.agent.log().contains("another process"), "it has disturbed the agent");

    site.admin.run("delete clusters --all").unwrap();
    await_status(&site, &["FAILS credential", "waiting for `pinnace approve clusterregistration/"]);
    let request =
        site.admin.run("get clusterregistrations -l pinnace/reason=DeletedCluster -o name").unwrap();
    site.ask(&format!("approve {request}"));
    await_status(&site, &["no poll has failed since"]);
    site.agent.signal(Signal::TERM).unwrap();
    site.agent.await_exit().unwrap();
    await_status(&site, &["none runs", "ago)\n", "drift and a newer version's errors do not show"]);
    site.restart_agent("");
    await_status(&site, &["no poll has failed since"]);

    // A power cut, after which the link stays down.
    site.agent.kill();
    site.upstream.process.kill();
    site.edge.run("delete configmap a").unwrap();
    await_status(&site, &["or later", "Missing ConfigMap", "FAILS connection", "Connection refused"]);
    site.restart_agent("");
    await_status(&site, &["or later", "It says cannot reach the upstream", "app NotReady 1/2"]);
    let lost = status(&site, json!({}), "--kubeconfig /nonexistent");
    assert_eq!(lost.code, Some(1));
    assert_has(&squeezed(&lost.stdout), &["FAILS cluster", "FAILS connection"]);
}
