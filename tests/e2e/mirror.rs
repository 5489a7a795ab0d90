//! An upstream that follows a management cluster. That has an API server of its own, and the shared one is the edge.

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::fixture::*;
use crate::forge::{Forge, PASSWORD, await_repo, push_from};
use crate::link::Link;

struct Management {
    /// In `fleet-default`.
    kubectl: Kubectl,
    /// For an upstream that has only the chart's role, and reaches the cluster over the link.
    flags: String,
    link: Link,
    _plane: ControlPlane,
    folder: TempDir,
}

impl Management {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let plane = ControlPlane::start(folder.path()).unwrap();
        let kubectl = plane.kubectl.in_namespace("fleet-default");
        for step in [
            "create namespace fleet-default",
            "create serviceaccount upstream",
            "create clusterrolebinding upstream --clusterrole pinnace-mirror --serviceaccount fleet-default:upstream",
        ] {
            kubectl.run(step).unwrap();
        }
        let mut kubeconfig: Value =
            serde_json::from_slice(&std::fs::read(&kubectl.kubeconfig).unwrap()).unwrap();
        kubeconfig["users"][0]["user"]["token"] = kubectl.run("create token upstream").unwrap().trim().into();
        let server = &mut kubeconfig["clusters"][0]["cluster"]["server"];
        let link = Link::to(server.as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap());
        *server = format!("https://127.0.0.1:{}", link.port).into();
        write_files(folder.path(), &[("mirror.kubeconfig", &kubeconfig.to_string())]);
        let flags = format!("--mirror-kubeconfig {}", folder.path().join("mirror.kubeconfig").display());
        let this = Self { kubectl, flags, link, _plane: plane, folder };
        this.helm("install");
        this
    }

    fn helm(&self, verb: &str) {
        let mut helm = command("helm").unwrap();
        helm.env("HOME", self.folder.path()).env("KUBECONFIG", &self.kubectl.kubeconfig);
        run(helm.args([verb, "crds", "--wait"]).arg(repository().join("charts/pinnace-crds")), "")
            .unwrap()
            .ok()
            .unwrap();
    }

    /// Makes a token there, and lets the hub's agents use what comes back.
    fn give_token(&self, hub: &mut Hub, namespace: &str) {
        let there = self.kubectl.in_namespace(namespace);
        there.apply(&resource("ClusterRegistrationToken", "edge", json!({}), json!({"ttl": "1h"}))).unwrap();
        there.run("wait --for=condition=Ready --timeout=120s clusterregistrationtoken/edge").unwrap();
        let values = there.run("get secret edge -o go-template={{.data.values|base64decode}}").unwrap();
        hub.set_values(pinnace_yaml::read_one(values.as_bytes()).unwrap().0);
    }

    fn cut_off(&self, hub: &Hub) {
        self.link.set(|line| {
            line.is_down = true;
            line.cut();
        });
        hub.await_answer("status", &["management cluster", "cannot reach it"]);
    }

    fn reconnect(&self) {
        self.link.set(|line| line.is_down = false);
    }
}

fn bundle(name: &str, namespace: &str) -> String {
    let files = json!([{"name": "a.yaml", "content": config_map(name, "1")}]);
    resource(
        "Bundle",
        name,
        json!({}),
        json!({"defaultNamespace": namespace, "resources": files, "targets": [{"clusterSelector": {}}]}),
    )
}

#[test]
fn a_management_cluster_drives_the_edge_and_losing_it_removes_nothing() {
    let (management, forge) = (Management::start(), Forge::start());
    let (there, mut hub) = (&management.kubectl, Hub::new(&management.flags));
    management.give_token(&mut hub, "fleet-default");
    let site = Site::start(hub, shared_plane(), "--client-id box --label env=dev");
    let cluster = format!("cluster {}", pinnace_crds::names::cluster("box"));
    await_field(there, &cluster, "/status/conditions/0/status", "True");

    there.run("create secret generic unnamed --from-literal a=b").unwrap();
    there
        .apply(&resource(
            "ClusterGroup",
            "prod",
            json!({}),
            json!({"selector": {"matchLabels": {"env": "prod"}}}),
        ))
        .unwrap();
    let commit = forge.push(&[
        ("fleet.yaml", &format!("defaultNamespace: {}", site.id)),
        ("a.yaml", &config_map("shop", "1")),
    ]);
    forge.follow(there, "shop", json!({"targets": [{"clusterGroup": "prod"}]}));
    await_repo(there, "shop", "NoTargets", &[]);
    there.run(&format!("label {cluster} env=prod --overwrite")).unwrap();
    assert_eq!(await_repo(there, "shop", "", &[])["commit"], commit);
    for name in ["dropped", "lost", "kept"] {
        there.apply(&bundle(name, &site.id)).unwrap();
    }
    there.run("wait --for=condition=Ready --timeout=120s bundles --all").unwrap();
    await_field(there, "clustergroup prod", "/status/display/readyBundles", "4/4");
    assert_eq!(await_field(there, &cluster, "/status/readyGitRepos", 1)["status"]["desiredReadyGitRepos"], 1);
    await_names(there, "bundles,bundledeployments,contents -A", &["dropped", "kept", "lost"]);
    assert!(there.get(&cluster).unwrap()["status"]["agent"]["lastSeen"].is_null());
    await_names(&site.admin, "secrets", &["edge", "enrol", "login"]);
    for edit in [&format!("label {cluster} env-"), "delete gitrepo shop", "delete secret login"] {
        assert_has(&refused(site.admin.attempt(edit, "")), &["comes from the management cluster"]);
    }

    // What cannot be taken says so there, and leaves the last good version in place.
    there.run(r#"patch gitrepo shop --type merge -p {"spec":{"paths":["../up"]}}"#).unwrap();
    await_repo(there, "shop", "Rejected", &["leads out of the repository"]);
    await_that("there is an event", || {
        there.run("get events").unwrap().contains("the upstream does not take it")
    });
    there.run(r#"patch gitrepo shop --type merge -p {"spec":{"paths":null}}"#).unwrap();
    await_repo(there, "shop", "", &[]);
    there.run(r#"patch secret login -p {"stringData":{"password":"wrong"}}"#).unwrap();
    await_repo(there, "shop", "FetchFailed", &["Authentication failed"]);
    there.run(&format!(r#"patch secret login -p {{"stringData":{{"password":"{PASSWORD}"}}}}"#)).unwrap();

    let deep = format!("{}1{}", r#"{"a":"#.repeat(200), "}".repeat(200));
    there
        .apply(
            &bundle("deep", &site.id)
                .replace(r#""targets""#, &format!(r#""helm":{{"values":{deep}}},"targets""#)),
        )
        .unwrap();
    await_that("it is rejected", || {
        there.run("get bundle deep -o yaml").unwrap().contains("nested too deeply")
    });
    there.run("delete bundle deep").unwrap();

    there.run("delete gitrepo shop --cascade=orphan --wait=false").unwrap();
    await_names(&site.admin, "gitrepos", &[]);
    assert!(site.admin.get("bundle shop").unwrap()["metadata"]["deletionTimestamp"].is_null());
    // No garbage collector runs there.
    there.attempt(r#"patch gitrepo shop --type merge -p {"metadata":{"finalizers":null}}"#, "").unwrap();
    await_names(there, "gitrepos", &[]);
    forge.follow(there, "shop", json!({"targets": [{"clusterGroup": "prod"}]}));
    await_repo(there, "shop", "", &[]);

    // Of what goes while the upstream is away, only an order counts, and with the settings that came before it.
    management.cut_off(&site);
    there.run(r#"patch bundle kept --type merge -p {"spec":{"keepResources":true}}"#).unwrap();
    there.run(r#"patch bundle lost --type merge -p {"metadata":{"finalizers":null}}"#).unwrap();
    there.run("delete bundles --all --wait=false").unwrap();
    site.admin.run(&format!("annotate {cluster} pinnace/mirrored-")).unwrap();
    site.admin.run(&format!("label {cluster} meanwhile=yes")).unwrap();
    management.reconnect();
    await_names(there, "bundles", &[]);
    await_names(&site.admin, "bundledeployments -A", &["lost", "shop"]);
    await_names(&site.admin, "clusters -l meanwhile", &[]);
    site.await_answer("status", &["it has lost 1 object, such as Bundle fleet-default/lost"]);

    there.run("delete crd gitrepos.fleet.cattle.io clustergroups.fleet.cattle.io clusters.fleet.cattle.io --wait=false").unwrap();
    await_names(
        there,
        "crd gitrepos.fleet.cattle.io clustergroups.fleet.cattle.io clusters.fleet.cattle.io",
        &[],
    );
    site.await_answer("status", &["install the chart pinnace-crds"]);
    forge.push(&[("a.yaml", &config_map("shop", "2"))]);
    await_field(&site.edge, "configmap shop", "/data/key", "2");
    management.helm("upgrade");
    await_field(there, &cluster, "/metadata/labels/env", "prod");
    there.run("delete namespace fleet-default --wait=false").unwrap();
    await_names(there, "clusters", &[]);
    forge.push(&[("a.yaml", &config_map("shop", "3"))]);
    await_field(&site.edge, "configmap shop", "/data/key", "3");
    await_names(&site.edge, "configmaps", &["kept", "kube-root-ca.crt", "lost", "shop"]);
}

#[test]
fn fleet_local_bootstraps_further_repositories_and_their_removal_is_limited() {
    let (management, forge) = (Management::start(), Forge::start());
    let (there, local) = (&management.kubectl, management.kubectl.in_namespace("fleet-local"));
    refuse_to_start_beside_fleet(&management);
    let mut hub = Hub::new(&format!("{} --mirror-rate 10", management.flags));
    let (start, mut sim) = (std::time::Instant::now(), hub.simulate("--agents 30"));
    sim.await_log("30/30 agents enrolled").unwrap();
    await_that("all 30 are there", || there.run("get clusters -o name").unwrap().lines().count() == 30);
    assert!(writes(&hub) <= 10.0 * start.elapsed().as_secs_f64() + 2.0, "{}", writes(&hub));
    there.run("create namespace fleet-local").unwrap();
    management.give_token(&mut hub, "fleet-local");
    let _agent = start_agent(&hub.bootstrap, there, "--client-id local", &hub.path("local.log")).unwrap();
    await_field(&local, "clustergroup default", "/status/display/readyClusters", "1/1");
    let labels = json!({"name": "local", "fleet.cattle.io/cluster": "local", "management.cattle.io/cluster-display-name": "local"});
    await_field(&local, "cluster local", "/metadata/labels", labels);

    let apps = forge.add_repository("apps", "apps");
    push_from(&apps, &[("a.yaml", &config_map("app", "1"))]);
    let login = json!({"username": "clerk", "password": PASSWORD});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "apps"}, "stringData": login});
    let spec = json!({
        "repo": format!("{}/apps.git", forge.url), "clientSecretName": "apps", "caBundle": BASE64_STANDARD.encode(forge.ca()),
        "targets": [{"clusterSelector": {}}],
    });
    let repo = resource("GitRepo", "apps", json!({}), spec);
    forge.push(&[
        ("fleet.yaml", "defaultNamespace: fleet-default"),
        ("secret.json", &secret.to_string()),
        ("repo.json", &repo),
    ]);
    forge.follow(&local, "bootstrap", json!({"targets": null}));
    await_field(there, "gitrepo apps", "/status/display/readyBundleDeployments", "30/30");
    await_repo(&local, "bootstrap", "", &[]);

    await_that("all 30 are ready there", || {
        there.run("get clusters").unwrap().matches(" 1/1 ").count() == 60
    });
    assert!(writes(&hub) >= 90.0);

    // What a Fleet has left there is not for us.
    there.apply(&bundle("fleet-agent-old", "default")).unwrap();
    await_field(there, "bundle fleet-agent-old", "/status/conditions/0/reason", "Skipped");
    there.apply(&resource("ClusterRegistrationToken", "brief", json!({}), json!({"ttl": "3s"}))).unwrap();
    await_names(there, "clusterregistrationtokens", &[]);

    std::fs::remove_file(forge.work.join("repo.json")).unwrap();
    forge.push(&[]);
    await_names(there, "gitrepos", &[]);
    await_field(&hub.admin, "bundle apps", "/status/waitingRemovals", 30);
    await_names(&hub.admin, "secrets", &["enrol"]);
    hub.ask("approve bundle/apps");
    await_names(&hub.admin, "bundles", &[]);
}

#[test]
fn an_admin_of_the_upstream_gets_at_no_secret_of_the_management_cluster() {
    let management = Management::start();
    let forge = Forge::start();
    let there = &management.kubectl;
    let hub = Hub::new(&format!("{} --scan-images", management.flags));
    let tenant = hub.issue("tom", "--role admin --namespaces fleet-default");
    for name in ["pull", "other"] {
        let login = "--docker-server r.test --docker-username u --docker-password hush";
        there.run(&format!("create secret docker-registry {name} {login}")).unwrap();
    }
    there.run("create secret generic unnamed --from-literal password=hush").unwrap();

    let image = format!("{}/app", forge.url.trim_start_matches("https://"));
    let scans = json!({"imageScans": [{"image": image, "tagName": "app", "secretRef": {"name": "pull"}}]});
    forge.push(&[("fleet.yaml", &scans.to_string()), ("a.yaml", &config_map("a", "1"))]);
    forge.follow(there, "shop", json!({}));

    // The scan reads the copy, and nobody else does.
    await_that("the scan has looked into the Secret", || {
        hub.admin.run("get imagescans").unwrap().contains("has no login for 127.0.0.1")
    });
    assert_eq!(tenant.get("secret pull").unwrap()["data"], json!({}));
    assert_has(&refused(tenant.attempt("annotate secret pull pinnace/mirrored-", "")), &["registry's login"]);

    let spec = json!({"image": image, "secretRef": {"name": "other"}});
    let posing = resource("ImageScan", "posing", json!({"fleet.cattle.io/repo-name": "shop"}), spec);
    assert_has(&refused(tenant.attempt("create -f -", &posing)), &["only a commit sets its secretRef"]);
    let edit = r#"patch imagescan imagescan-shop-0 --type merge -p {"spec":{"secretRef":{"name":"other"}}}"#;
    assert_has(&refused(tenant.attempt(edit, "")), &["only a commit sets its secretRef"]);

    // A copy that something names is kept up to date.
    forge.follow(&tenant, "own", json!({"helmSecretName": "unnamed"}));
    let metadata = json!({"name": "unnamed", "annotations": {"pinnace/mirrored": "x"}});
    tenant.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}).to_string()).unwrap();
    assert!(tenant.get("secret unnamed").unwrap()["metadata"]["annotations"]["pinnace/mirrored"].is_null());
    await_names(&tenant, "secrets", &["enrol", "login", "pull", "unnamed"]);

    there.apply(&resource("ClusterRegistrationToken", "plain", json!({}), json!({}))).unwrap();
    await_that("a token without a ttl says there when it ends", || {
        there.get("clusterregistrationtoken plain").unwrap()["status"]["expires"].is_string()
    });

    management.cut_off(&hub);
    assert!(!hub.pinnace_as(&tenant, "status").stdout.contains("cannot reach it"));
}

fn writes(hub: &Hub) -> f64 {
    let metrics = hub.admin.run("get --raw /metrics").unwrap();
    metrics
        .lines()
        .find_map(|line| line.strip_prefix("pinnace_mirror_writes_total "))
        .unwrap()
        .parse()
        .unwrap()
}

fn refuse_to_start_beside_fleet(management: &Management) {
    let serve = || {
        let mut serve = command("pinnace").unwrap();
        serve
            .args(["serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--data"])
            .arg(management.folder.path().join("data"));
        refused(run(serve.args(management.flags.split(' ')), ""))
    };
    let there = management.kubectl.in_namespace("default");
    there.apply(&workload("fleet-controller", "", "")).unwrap();
    assert_has(&serve(), &["Fleet's controller runs there", "-n default scale"]);
    there.run("scale deployment fleet-controller --replicas 0").unwrap();
    await_field(&there, "deployment fleet-controller", "/status/replicas", Value::Null);

    let renewed = format!(
        "{}.000000Z",
        there.get("deployment fleet-controller").unwrap()["metadata"]["creationTimestamp"]
            .as_str()
            .unwrap()
            .trim_end_matches('Z')
    );
    let spec = json!({"holderIdentity": "laptop", "leaseDurationSeconds": 3600, "renewTime": renewed});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "fleet-agentmanagement-lock"}, "spec": spec});
    there.apply(&lease.to_string()).unwrap();
    assert_has(&serve(), &["holds the Lease"]);
    there.run(r#"patch lease fleet-agentmanagement-lock --type merge -p {"spec":{"renewTime":"2020-01-01T00:00:00.000000Z"}}"#).unwrap();
}
