//! Both charts and all three images, on a node that runs real pods.

use std::io::Write;

use crate::fixture::*;

pub const AGENT: &str =
    "pinnace-agent charts/pinnace-agent -n pinnace-system -f values.yaml --set labels.env=prod";

/// None in the test's own process, which runs the test again inside a sandbox.
pub fn real_node() -> Option<Installation> {
    if Sandbox::folder().is_some() {
        return Some(Installation::start(&profile_folder().unwrap().join("images")).unwrap());
    }
    match Sandbox::obstacle() {
        // Past the test runner's capture, so that it shows.
        Some(why) => {
            std::io::stderr().write_all(format!("skipped a test on a real node: {why}\n").as_bytes()).unwrap()
        }
        None => {
            let own = std::thread::current().name().unwrap().to_owned();
            assert!(Sandbox::rerun(["--exact", &own, "--quiet"]).unwrap().success());
        }
    }
    None
}

#[test]
fn the_charts_install_upgrade_and_uninstall_on_a_real_node() {
    let Some(site) = real_node() else { return };
    site.restricted_namespace("pinnace-system").unwrap();
    site.helm(&format!("install {AGENT} --wait")).unwrap();
    deploy_the_shop(&site);
    let before = (identity(&site), workloads(&site));

    replace_the_agents_pod(&site);
    lose_the_upstream(&site);
    site.helm("uninstall pinnace-agent -n pinnace-system --wait").unwrap();
    await_names(&site.node.kubectl.in_namespace("pinnace-system"), "pods", &[]);
    assert_eq!(workloads(&site), before.1);
    site.helm(&format!("install {AGENT} --wait")).unwrap();
    prove_delivery(&site, "reinstalled");
    assert_eq!((identity(&site), workloads(&site)), before);
    await_names(&site.admin, "clusterregistrations -l pinnace/reason", &[]);

    run_each_tool(&site);
    run_a_slim_agent_with_few_rights(&site);
}

fn directory(site: &Installation, files: &[(&str, &str)]) -> std::path::PathBuf {
    let directory = tempfile::tempdir_in(&site.node.folder).unwrap().keep();
    write_files(&directory, files);
    directory
}

pub fn identity(site: &Installation) -> String {
    site.admin.run("get clusters -o jsonpath={.items[*].metadata.uid},{..credential.fingerprint}").unwrap()
}

fn workloads(site: &Installation) -> String {
    site.node.kubectl.run("-n shop get pods -o jsonpath={.items[*].metadata.uid},{..containerID},{..restartCount},{..phase}").unwrap()
}

fn deploy_the_shop(site: &Installation) {
    let pod = |command: &str| {
        format!("containers: [{{name: main, image: '{}', command: [sh, -c, '{command}']}}]", Node::BUSYBOX)
    };
    let hook = format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: migrate, annotations: {{helm.sh/hook: 'pre-install,pre-upgrade'}}}},\n\
         spec: {{template: {{spec: {{restartPolicy: Never, {} }} }} }} }}",
        pod("echo migrated for {{ .Release.Name }}")
    );
    let web = format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{selector: {{matchLabels: {{app: web}} }},\n\
         template: {{metadata: {{labels: {{app: web}} }}, spec: {{ {} }} }} }} }}",
        pod("echo serving; sleep 100000")
    );
    let files = [
        ("fleet.yaml", "defaultNamespace: shop"),
        ("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"),
        ("templates/hook.yaml", &hook),
        ("templates/web.yaml", &web),
    ];
    await_field(&site.admin, "clusters -l env=prod", "/items/0/status/agent/readyNodeNames/0", Node::NAME);
    site.apply("shop", &directory(site, &files), "-l env=prod --wait").unwrap().ok().unwrap();
    let logs = ["job/migrate", "deployment/web"]
        .map(|object| site.node.kubectl.run(&format!("-n shop logs {object}")).unwrap());
    assert_eq!(logs, ["migrated for shop\n", "serving\n"]);
    site.admin.run("wait --for=condition=Ready clusters --all").unwrap();
}

/// Through Kustomize, so that this runs inside the agent's image too.
pub fn prove_delivery(site: &Installation, word: &str) {
    let files = [
        ("fleet.yaml", "defaultNamespace: shop"),
        ("kustomization.yaml", "resources: [a.yaml]"),
        ("a.yaml", &config_map("note", word)),
    ];
    site.apply("note", &directory(site, &files), "-l env=prod --wait").unwrap().ok().unwrap();
    await_field(&site.node.kubectl.in_namespace("shop"), "configmap note", "/data/key", word);
}

/// Waits until there is one agent, and it is ready. Returns its pod's name.
pub fn the_agent(site: &Installation) -> String {
    let found = eventually(|| {
        let pods = site.node.kubectl.get("-n pinnace-system pods")?["items"].take();
        ensure!(pods[1].is_null() && pods[0]["status"]["containerStatuses"][0]["ready"] == true, "{pods:#}");
        assert_eq!(pods[0]["status"]["containerStatuses"][0]["restartCount"], 0);
        Ok(pods[0]["metadata"]["name"].as_str().unwrap().to_owned())
    });
    found.unwrap()
}

fn replace_the_agents_pod(site: &Installation) {
    let own = site.node.kubectl.in_namespace("pinnace-system");
    own.run(&format!("delete pod {}", the_agent(site))).unwrap();
    prove_delivery(site, "deleted");

    let first = the_agent(site);
    site.helm(&format!("upgrade {AGENT} --set image.tag=missing,image.pullPolicy=Never")).unwrap();
    await_that("the new pod lacks its image", || own.run("get pods").unwrap().contains("ErrImageNeverPull"));
    prove_delivery(site, "despite a missing image");

    site.helm(&format!("upgrade {AGENT} --set apiServerURL=https://{}:1", Node::ADDRESS)).unwrap();
    await_that("the new pod says why it is not ready", || {
        own.run("get pods -o json").unwrap().contains("does not reach the upstream")
    });
    prove_delivery(site, "despite a wrong address");

    let mut old = Process::start(
        &mut own.command(&format!("logs --follow {first}")).unwrap(),
        &site.node.folder.join("old.log"),
    )
    .unwrap();
    old.await_log("connected to the upstream").unwrap();
    site.helm(&format!("upgrade {AGENT} --wait --set pollWait=30s")).unwrap();
    let stopped = old.await_log("stopped; the workloads stay").unwrap();
    prove_delivery(site, "upgraded");
    let log = own.run(&format!("logs {}", the_agent(site))).unwrap();
    assert_has(&log, &[&format!("the agent in pod pinnace-system/{first} has the lock")]);
    // Lines start with their time.
    let started = log.lines().find(|line| line.contains(" started ")).unwrap();
    assert!(stopped.as_str() < started, "{stopped}\n{started}");
}

fn lose_the_upstream(site: &Installation) {
    let (own, shop) =
        (site.node.kubectl.in_namespace("pinnace-system"), site.node.kubectl.in_namespace("shop"));
    site.helm("uninstall pinnace -n pinnace --wait").unwrap();
    await_names(&site.node.kubectl.in_namespace("pinnace"), "pods", &[]);
    own.run(&format!("delete pod {}", the_agent(site))).unwrap();
    let agent = the_agent(site);
    await_that("it has missed the upstream", || {
        own.run(&format!("logs {agent}")).unwrap().contains("cannot reach the upstream")
    });
    shop.run("delete configmap note").unwrap();
    await_names(&shop, "configmap note", &["note"]);
    assert_eq!(the_agent(site), agent);

    site.helm(&format!(
        "install pinnace charts/pinnace-upstream -n pinnace --wait --set url=https://{}:8443",
        Node::ADDRESS
    ))
    .unwrap();
    prove_delivery(site, "the upstream is back");
}

fn run_each_tool(site: &Installation) {
    let inside = |place: &str, arguments: &[&str]| {
        let mut kubectl = site.node.kubectl.command(&format!("exec {place} --")).unwrap();
        run(kubectl.args(arguments), "").unwrap()
    };
    let (agent, upstream) = ("-n pinnace-system deployment/pinnace-agent", "-n pinnace deployment/pinnace");
    for (place, arguments, expected) in [
        (agent, &["helm", "version"][..], "v4."),
        (agent, &["kustomize", "version"], "v5."),
        (agent, &["pinnace-agent", "status"], "the upstream knows"),
        (upstream, &["helm", "version"], "v4."),
        (upstream, &["ssh", "-G", "localhost"], "user pinnace"),
        (upstream, &["pinnace", "ca", "status"], "1/1 clusters"),
        (upstream, &["pinnace", "token", "create", "inside"], "apiServerURL: "),
    ] {
        assert_has(&inside(place, arguments).ok().unwrap(), &[expected]);
    }
    let clone = "set -e; cd /tmp; git config --global user.name a; git config --global user.email a@example.com
        git config --global protocol.file.allow always; git init -q inner; echo nested > inner/file
        git -C inner add file; git -C inner commit -qm one; git init -q outer; cd outer; git submodule -q add /tmp/inner
        git commit -qm two; git clone -q --recurse-submodules file:///tmp/outer /tmp/copy; cat /tmp/copy/inner/file";
    assert_eq!(inside(upstream, &["sh", "-c", clone]).ok().unwrap(), "nested\n");
    // The only TLS server at hand is the upstream's own for admins, so getting as far as its refusal of the login must do.
    site.admin
        .run("create secret generic login --from-literal username=a --from-literal password=b")
        .unwrap();
    let spec = json!({"repo": "https://localhost:8444/a.git", "insecureSkipTLSVerify": true, "clientSecretName": "login"});
    site.admin.apply(&resource("GitRepo", "own", json!({}), spec)).unwrap();
    crate::forge::await_repo(&site.admin, "own", "FetchFailed", &["Authentication failed"]);
    site.admin.run("delete gitrepo own").unwrap();
    assert_has(&inside(upstream, &["mkdir", "/etc/a"]).stderr, &["Read-only file system"]);
}

fn run_a_slim_agent_with_few_rights(site: &Installation) {
    site.restricted_namespace("slim").unwrap();
    let values = site.node.folder.join("values.yaml");
    site.node
        .kubectl
        .run(&format!("-n slim create secret generic mine --from-file=values={}", values.display()))
        .unwrap();
    let settings = json!({
        "existingSecret": "mine", "clientID": "$(POD_NAME)", "labels": {"rack": "1000000"}, "image": {"slim": true},
        "rbac": {"clusterRole": "", "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]},
    });
    write_files(&site.node.folder, &[("slim.yaml", &settings.to_string())]);
    site.helm("install slim charts/pinnace-agent -n slim -f slim.yaml --wait").unwrap();
    await_field(&site.admin, "clusters -l rack=1000000", "/items/0/spec/clientID", "$(POD_NAME)");
    let apply = |name: &str, files: &[(&str, &str)]| {
        site.apply(name, &directory(site, files), "-l rack=1000000 --wait")
    };
    apply("raw", &[("a.yaml", &config_map("raw", "1"))]).unwrap().ok().unwrap();
    assert!(!site.node.kubectl.run("-n slim logs deployment/slim").unwrap().contains("cannot watch"));
    assert_has(&refused(apply("more", &[("a.yaml", &workload("more", "", ""))])), &["forbidden"]);
    let chart = [
        ("Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"),
        ("templates/a.yaml", &config_map("c", "1")),
    ];
    assert_has(&refused(apply("chart", &chart)), &["the slim agent image takes raw manifests alone"]);
}
