//! Moving in from Helm and from Fleet. The releases are made by the real Helm 3 and Helm 4.

use crate::fixture::*;

const VALUES: &str = "helm: {values: {word: v1, env: [A, B]}}";

#[derive(Clone, Copy)]
enum Helm {
    Three,
    Four,
}

/// `annotations` are further lines of `Chart.yaml`.
fn helm(site: &Site, helm: Helm, arguments: &str, annotations: &str) -> String {
    let mut command = command("helm").unwrap();
    if let Helm::Three = helm {
        command = std::process::Command::new(tools_folder().unwrap().join("helm3/helm"));
        command.env_clear();
    }
    let chart = site.directory(&[SHOP, &[("Chart.yaml", &format!("{}\n{annotations}", SHOP[0].1))]].concat());
    command.env("HOME", site.path("helm")).env("KUBECONFIG", &site.edge.kubeconfig).current_dir(chart);
    run(command.args(arguments.split(' ')).args(["--namespace", &site.id]), "").unwrap().ok().unwrap()
}

fn install(site: &Site, version: Helm, annotations: &str) {
    helm(site, version, "install app . --create-namespace --set word=v1,env={A,B}", annotations);
}

fn releases(site: &Site) -> Value {
    site.edge.get("secrets -l owner=helm").unwrap()["items"].take()
}

fn variables(site: &Site) -> Value {
    site.edge.get("deployment web").unwrap()["spec"]["template"]["spec"]["containers"][0]["env"].take()
}

/// The agent's writes outside its own namespace.
fn changes(site: &Site) -> Vec<String> {
    site.writes()
        .into_iter()
        .filter(|write| !write.contains("-agent") && !write.starts_with("create /api/v1/namespaces?"))
        .collect()
}

/// fluxcd/kustomize-controller#486
fn adopt_upgrade_and_go_back(version: Helm) {
    let mut site = Site::new();
    install(&site, version, "");
    let (identities, password, stored) = (site.identities(), site.password(), releases(&site));
    site.deploy_shop("app", VALUES);
    site.agent.await_log("at revision 1 as it is").unwrap();
    assert_eq!((site.identities(), site.password(), site.hook_runs()), (identities, password, vec![]));
    let status = site.await_status("app", "/display/state", "Ready");
    assert_eq!((&status["addedFields"], &status["keptResources"]), (&Value::Null, &Value::Null));
    site.prove_repair("word");

    site.deploy_shop("app", "helm: {values: {word: v2, env: [A]}}");
    assert_eq!(
        (variables(&site), site.hook_runs()),
        (json!([{"name": "A", "value": "set"}]), vec!["upgraded".to_owned()])
    );
    await_field(&site.edge, "configmap word", "/data/release", "2 true");
    assert_eq!(releases(&site), stored);

    site.agent.kill();
    let force = if let Helm::Four = version { " --force-conflicts" } else { "" };
    helm(&site, version, &format!("upgrade app . --set word=back,env={{A}}{force}"), "");
    await_field(&site.edge, "configmap word", "/data/key", "back");
    await_field(&site.edge, "configmap word", "/metadata/annotations/meta.helm.sh~1release-name", "app");
}

#[test]
fn a_release_of_helm_3_is_adopted_as_it_is_upgraded_and_given_back() {
    adopt_upgrade_and_go_back(Helm::Three);
}

#[test]
fn a_release_of_helm_4_is_adopted_as_it_is_upgraded_and_given_back() {
    adopt_upgrade_and_go_back(Helm::Four);
}

#[test]
fn adoption_with_other_values_is_an_upgrade_that_deletes_nothing_and_is_not_done_twice() {
    let site = Site::new();
    install(&site, Helm::Three, "");
    helm(&site, Helm::Three, "upgrade app . --set word=v1,env={A,B},extra=true", "");
    site.deploy_shop("app", "helm: {values: {word: v1, env: [A]}}");
    assert_has(
        site.await_status("app", "/keptResources/0/name", "extra")["keptResources"][0]["reason"]
            .as_str()
            .unwrap(),
        &["adopted Helm release"],
    );
    await_field(&site.edge, "configmap word", "/data/release", "3 true");
    assert_eq!(
        (variables(&site), site.hook_runs()),
        (json!([{"name": "A", "value": "set"}]), vec!["upgraded".to_owned()])
    );

    // The release's Secrets outlast a removal, but its objects do not, so the next time is an install.
    site.remove("app");
    await_names(&site.edge, "configmaps word extra", &["extra"]);
    site.deploy_shop("app", VALUES);
    await_field(&site.edge, "configmap word", "/data/release", "1 false");
}

/// The subchart has the usual password from `lookup` or else at random, and a checksum of that.
#[test]
fn a_subchart_counts_by_what_it_renders_and_keeps_its_password_either_way() {
    let site = Site::new();
    let secret = r#"{{ $old := lookup "v1" "Secret" .Release.Namespace "inner" }}
{apiVersion: v1, kind: Secret, metadata: {name: inner}, data: {key: {{ if $old }}{{ $old.data.key }}{{ else }}{{ randAlpha 9 | b64enc }}{{ end }} }}"#;
    let chart = |value: &str| {
        let checksum = r#"{{ include (print .Template.BasePath "/secret.yaml") . | sha256sum | quote }}"#;
        let inner = config_map("inner", value).replace(
            "inner}",
            &format!("inner, annotations: {{sum: {checksum}, at: '{{{{ now | unixEpoch }}}}'}} }}"),
        );
        let sub = [
            ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}"),
            ("charts/sub/templates/secret.yaml", secret),
            ("charts/sub/templates/a.yaml", &inner),
        ];
        site.directory(&[SHOP, &sub].concat())
    };
    for (name, value, release) in [("same", "1", "1 false"), ("other", "2", "2 true")] {
        let (namespace, new, mut install) =
            (format!("{}-{name}", site.id), chart(value), command("helm").unwrap());
        install.env("HOME", site.path("helm")).env("KUBECONFIG", &site.edge.kubeconfig);
        run(
            install
                .args(["install", name, "--server-side=false", "--create-namespace", "-n", &namespace])
                .arg(chart("1")),
            "",
        )
        .unwrap()
        .ok()
        .unwrap();
        let edge = site.edge.in_namespace(&namespace);
        let password = edge.get("secret password").unwrap()["data"].take();
        write_files(&new, &[("fleet.yaml", &format!("defaultNamespace: {namespace}"))]);
        site.upstream.apply(name, &new, "--all-clusters --wait").unwrap().ok().unwrap();
        await_field(&edge, "configmap inner", "/data/key", value);
        await_field(&edge, "configmap word", "/data/release", release);
        await_field(&edge, "secret password", "/data", password);
    }
}

#[test]
fn adoption_leaves_an_old_default_and_what_kubectl_added_so_that_no_pod_restarts() {
    let site = Site::new();
    install(&site, Helm::Three, "");
    let container = r#"{"name":"main","imagePullPolicy":"Always"}"#;
    let patch = |manager: &str, container: &str| {
        let patch = format!(r#"{{"spec":{{"template":{{"spec":{{"containers":[{container}]}}}}}}}}"#);
        site.edge.run(&format!("patch deployment web --field-manager {manager} -p {patch}")).unwrap();
    };
    // As an image tagged `latest` leaves it behind.
    patch("helm", container);
    patch("kubectl-client-side-apply", r#"{"name":"main","workingDir":"/srv"}"#);
    let identities = site.identities();
    site.deploy_shop("app", VALUES);
    assert_eq!(site.identities(), identities);
}

#[test]
fn a_bundle_under_another_name_than_its_release_changes_nothing_and_says_which_name() {
    let site = Site::new();
    install(&site, Helm::Four, "");
    site.publish_shop("misnamed", VALUES);
    site.await_message("misnamed", &["ErrApplied", "set helm.releaseName: app"]);
    assert_eq!(changes(&site), [""; 0]);
    let password = site.password();
    site.deploy_shop("misnamed", "helm: {releaseName: app, values: {word: v1, env: [A, B]}}");
    assert_eq!((site.password(), site.hook_runs()), (password, vec![]));
}

#[test]
fn an_observing_agent_changes_nothing_and_says_what_it_would() {
    let mut site = Site::new();
    site.deploy("own", "", &(config_map("a", "1") + &config_map("dropped", "1")));
    site.deploy("leaving", "", &config_map("b", "1"));
    install(&site, Helm::Three, "");
    site.restart_agent("--observe");
    let (before, group) = (changes(&site), format!("{}.example.com", site.id));

    site.publish_shop("app", VALUES);
    site.await_message("app", &["Pending", "--observe", "at revision 1 as it is, change no object"]);
    site.publish_shop("app", "helm: {values: {word: v2, env: [A]}}");
    site.await_message(
        "app",
        &[
            "upgrade the Helm release",
            "(the value env differs)",
            "change 3 object(s)",
            "run the hooks ConfigMap",
        ],
    );
    let status = site.await_status("app", "/pending", true).to_string();
    assert_has(&status, &["data.key", "env[name=B] would be removed", "(hidden)"]);

    let files =
        [SHOP[0], ("crds/crd.yaml", &widget_crd(&group)), ("templates/w.yaml", &widget(&group, "w", "{}"))];
    site.publish_files("fresh", "dependsOn: [{name: app}]", &files);
    site.await_message("fresh", &["create 2 object(s)"]);
    site.edge.run("delete configmap a").unwrap();
    site.publish("own", "", &config_map("a", "2"));
    site.await_message("own", &["create 1 object(s), prune 1 object(s)"]);
    site.admin.run("delete bundle leaving").unwrap();
    site.await_status(
        "leaving",
        "/waiting",
        "only observing, since the agent runs with --observe; it would remove the deployment",
    );
    assert_eq!(changes(&site), before);

    site.restart_agent("");
    site.await_ready("fresh");
    await_names(&site.edge, "configmaps a b dropped", &["a"]);
}

fn marks(namespace: &str, account: &str) -> String {
    let marks = json!({"fleet.cattle.io/agent-namespace": namespace, "fleet.cattle.io/bundle-id": "app", "fleet.cattle.io/service-account": account});
    format!("annotations: {marks}")
}

/// What Fleet leaves on a cluster, in a namespace of the site's own. Returns that namespace.
fn install_fleet(site: &Site, account: &str) -> String {
    let namespace = format!("{}-fleet", site.id);
    let edge = site.edge.in_namespace(&namespace);
    edge.run(&format!("create namespace {namespace}")).unwrap();
    edge.run("create secret generic fleet-agent --from-literal=clusterNamespace=fleet-default --from-literal=clusterName=c-7xk2p").unwrap();
    edge.apply(&workload("fleet-agent", "replicas: 2,", "")).unwrap();
    install(site, Helm::Four, &marks(&namespace, account));
    namespace
}

const DUMP: &str = "
apiVersion: v1
kind: List
metadata: {resourceVersion: ''}
items:
- apiVersion: fleet.cattle.io/v1alpha1
  kind: Cluster
  metadata:
    name: c-7xk2p
    namespace: fleet-default
    uid: 6b0d4b1e-8f0c-4c53-9d5e-0a4f1f6f2b11
    resourceVersion: '48211930'
    generation: 7
    creationTimestamp: '2024-03-01T10:00:00Z'
    finalizers: [fleet.cattle.io/cluster-finalizer]
    ownerReferences: [{apiVersion: provisioning.cattle.io/v1, kind: Cluster, name: oslo, uid: 1f3e}]
    labels: {env: prod, management.cattle.io/cluster-display-name: oslo, objectset.rio.cattle.io/hash: 0a1b}
  spec:
    clientID: made-up-by-fleets-manager
    kubeConfigSecret: oslo-kubeconfig
    hostNetwork: false
    agentSchedulingCustomization: {priorityClass: {value: 10}}
    templateValues: {word: v1}
  status: {agent: {lastSeen: '2026-12-01T10:00:00Z'}, garbageCollectionInterval: 15m, activeSchedule: false}
- apiVersion: fleet.cattle.io/v1alpha1
  kind: ClusterGroup
  metadata: {name: prod, namespace: fleet-default, uid: 52f0c1aa-07b3-4a55-b0de-3c1c9f0b7e22, resourceVersion: '1201'}
  spec: {selector: {matchLabels: {env: prod}}}
  status: {clusterCount: 1}
";

#[test]
fn a_cluster_moves_in_from_fleet_by_label_and_goes_back() {
    let mut site = Site::without_agent();
    let fleet = install_fleet(&site, "");
    let (edge, identities, password) = (site.edge.in_namespace(&fleet), site.identities(), site.password());
    site.restart_agent(&format!("--fleet-namespace {fleet}"));
    assert_eq!(site.await_pending("FromFleet")["status"]["clusterName"], "c-7xk2p");
    assert_has(&refused(Ok(site.pinnace("approve --all"))), &["apply Fleet's Clusters first"]);
    site.admin.apply(DUMP).unwrap();
    assert_has(&site.pinnace("approve --all").ok().unwrap(), &["approved as Cluster c-7xk2p"]);
    site.admin
        .apply(&DUMP.replace("48211930", "48212000").replace("env: prod,", "env: prod, till: new,"))
        .unwrap();
    let cluster = await_field(&site.admin, "cluster c-7xk2p", "/metadata/labels/till", "new");
    assert_ne!(cluster["spec"]["clientID"], "made-up-by-fleets-manager");

    let options = format!(
        "defaultNamespace: {}\nhelm: {{values: {{word: '${{ .ClusterValues.word }}', env: [A, B]}}}}",
        site.id
    );
    let directory = site.directory(&[SHOP, &[("fleet.yaml", &options)]].concat());
    site.upstream.apply("app", &directory, "--cluster-group prod").unwrap().ok().unwrap();
    site.await_message(
        "app",
        &[&format!("only observing, since Fleet's agent runs in {fleet}"), "as it is, change no object"],
    );
    assert_eq!(changes(&site), [""; 0]);

    let switch = site.directory(&[]);
    run(
        system_command("cp").unwrap().arg("-rT").arg(repository().join("examples/fleet-switch")).arg(&switch),
        "",
    )
    .unwrap()
    .ok()
    .unwrap();
    let options = std::fs::read_to_string(switch.join("fleet.yaml"))
        .unwrap()
        .replace("pinnace-system", &format!("{}-agent", site.id));
    write_files(&switch, &[("fleet.yaml", &options)]);
    site.upstream.apply("switch", &switch, "--all-clusters --wait").unwrap().ok().unwrap();
    site.admin.run("label cluster c-7xk2p fleet-agent=stopped").unwrap();
    site.await_ready("app");
    await_field(&edge, "deployment fleet-agent", "/spec/replicas", 0);
    assert_eq!((site.identities(), site.password(), site.hook_runs()), (identities, password, vec![]));
    site.prove_repair("word");

    // Neither a lost label nor a lost switch brings Fleet back.
    site.admin.run("label cluster c-7xk2p fleet-agent-").unwrap();
    await_field(&site.agent_state(), "configmap pinnace-fleet", "/data/agent", "");
    site.restart_agent(&format!("--fleet-namespace {fleet}"));
    site.prove_repair("word");
    await_field(&edge, "deployment fleet-agent", "/spec/replicas", 0);

    site.admin.run("label cluster c-7xk2p fleet-agent=running").unwrap();
    await_field(&edge, "deployment fleet-agent", "/spec/replicas", 2);
    site.await_message("app", &["only observing"]);
    assert!(
        !site
            .edge
            .get("secret/password configmap/word deployment/web")
            .unwrap()
            .to_string()
            .contains("pinnace")
    );

    // Fleet applies without force. What it makes of the release is adopted afresh.
    helm(&site, Helm::Four, "upgrade app . --set word=fleets,env={A,B}", &marks(&fleet, ""));
    let password = site.password();
    site.admin
        .run(r#"patch cluster c-7xk2p --type merge -p {"spec":{"templateValues":{"word":"fleets"}}}"#)
        .unwrap();
    site.await_message("app", &["only observing", "at revision 2 as it is"]);
    site.admin.run("label --overwrite cluster c-7xk2p fleet-agent=stopped").unwrap();
    site.await_ready("app");
    assert_eq!((site.password(), site.hook_runs()), (password, vec![]));

    // A Fleet that someone else starts is not fought with.
    site.admin.run("label cluster c-7xk2p fleet-agent-").unwrap();
    await_field(&site.agent_state(), "configmap pinnace-fleet", "/data/agent", "");
    edge.run("scale deployment fleet-agent --replicas 1").unwrap();
    site.await_message("app", &["only observing"]);
    site.edge.run(r#"patch configmap word -p {"data":{"key":"edited"}}"#).unwrap();
    site.restart_agent(&format!("--fleet-namespace {fleet}"));
    site.await_message("app", &["only observing", "change 1 object(s)"]);
    await_field(&site.edge, "configmap word", "/data/key", "edited");
}

#[test]
fn while_fleet_runs_no_other_bundle_takes_its_objects_and_a_release_without_any_is_still_its_own() {
    let mut site = Site::without_agent();
    let fleet = install_fleet(&site, "");
    site.restart_agent(&format!("--fleet-namespace {fleet}"));
    let request = site.await_pending("FromFleet");
    site.pinnace(&format!("approve {}", request["metadata"]["name"].as_str().unwrap())).ok().unwrap();
    site.edge.run("label configmap word objectset.rio.cattle.io/hash=0a1b").unwrap();
    site.deploy("own", "", &config_map("a", "1"));
    site.publish("own", "", &config_map("word", "ours"));
    site.await_message("own", &["it is Fleet's"]);

    site.edge.run("delete secret/password configmap/word deployment/web").unwrap();
    site.publish_shop("app", VALUES);
    site.await_message("app", &["only observing"]);
    assert_eq!(site.hook_runs(), [""; 0]);
}

#[test]
fn adoption_stops_at_an_account_that_we_lack_and_then_keeps_to_its_rights() {
    for (named, account) in [("deployer", "deployer"), ("", "fleet-default")] {
        let site = Site::new();
        let (id, fleet) = (&site.id, install_fleet(&site, named));
        site.edge.in_namespace(&fleet).run(&format!("create serviceaccount {account}")).unwrap();
        site.edge.in_namespace(&fleet).run("delete deployment fleet-agent").unwrap();
        site.publish_shop("app", VALUES);
        site.await_message(
            "app",
            &["ErrApplied", &format!("as the ServiceAccount {account}, which the agent's namespace")],
        );
        assert_eq!(changes(&site), [""; 0]);

        site.edge
            .run(&format!(
                "create rolebinding fleet --clusterrole=admin --serviceaccount={id}-agent:{account}"
            ))
            .unwrap();
        site.agent_state().run(&format!("create serviceaccount {account}")).unwrap();
        site.await_ready("app");
        site.publish_files(
            "app",
            VALUES,
            &[SHOP, &[("templates/crd.yaml", &widget_crd(&format!("{id}.example.com")))]].concat(),
        );
        site.await_message("app", &["ErrApplied", &format!("{id}-agent:{account}")]);
    }
}

#[test]
fn the_bundle_that_installs_the_agent_renders_with_a_tokens_values_and_outlasts_fleet() {
    let (hub, repository) = (Hub::new(""), repository());
    let bundle = hub.directory(&[]);
    for (from, to) in [("examples/agent-through-fleet", ""), ("charts/pinnace-agent", "chart")] {
        run(system_command("cp").unwrap().arg("-rT").arg(repository.join(from)).arg(bundle.join(to)), "")
            .unwrap()
            .ok()
            .unwrap();
    }
    std::fs::copy(&hub.bootstrap, bundle.join("token.yaml")).unwrap();
    let render = |label: &str| hub.pinnace(&format!("render {} -l {label}", bundle.display())).ok().unwrap();
    assert_has(
        &render("a=b"),
        &["name: pinnace-agent-bootstrap", "namespace: pinnace-system", "PINNACE_OBSERVE"],
    );
    assert!(!render("pinnace=active").contains("PINNACE_OBSERVE"));
    assert_has(
        &hub.pinnace(&format!("apply agent {} -o -", bundle.display())).ok().unwrap(),
        &["keepResources: true"],
    );
}
