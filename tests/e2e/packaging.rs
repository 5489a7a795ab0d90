//! Our own charts as the real helm renders them and a real API server takes them, and the systemd unit.

use crate::fixture::*;

fn helm(verb: &str, chart: &str, values: &Value) -> anyhow::Result<Output> {
    let mut helm = command("helm").unwrap();
    run(
        helm.args(verb.split(' ')).arg(repository().join("charts").join(chart)).args(["--values", "-"]),
        &values.to_string(),
    )
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn agent_values(more: Value) -> Value {
    merged(
        json!({"apiServerURL": "https://up.example", "apiServerCA": "PEM", "token": "secret-token", "clusterNamespace": "ns"}),
        more,
    )
}

fn upstream_values(more: Value) -> Value {
    merged(json!({"url": "https://up.example"}), more)
}

/// Lints and renders it. The API server must take each object of a kind that it knows, with no warning.
fn render(chart: &str, values: &Value) -> Vec<Value> {
    helm("lint --strict", chart, values).unwrap().ok().unwrap();
    let text = helm("template --namespace restricted own", chart, values).unwrap().ok().unwrap();
    let objects: Vec<_> = pinnace_yaml::read(text.as_bytes())
        .unwrap()
        .into_iter()
        .map(|document| document.value)
        .filter(Value::is_object)
        .collect();
    let cluster = ControlPlane::kubectl_in(shared_plane());
    let labels = json!({"pod-security.kubernetes.io/warn": "restricted"});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "restricted", "labels": labels}});
    cluster.attempt("apply --server-side -f -", &namespace.to_string()).unwrap().ok().unwrap();
    let known = objects.iter().filter(|object| {
        object["apiVersion"] != "traefik.io/v1alpha1" && object["apiVersion"] != "monitoring.coreos.com/v1"
    });
    let tried = cluster
        .attempt("create --dry-run=server -f -", &known.map(Value::to_string).collect::<String>())
        .unwrap();
    assert_eq!((tried.code, tried.stderr.as_str()), (Some(0), ""));
    objects
}

fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap()
}

#[test]
fn the_agents_chart_takes_fleets_values_and_keeps_secrets_out_of_the_pod_spec() {
    let fleets = json!({
        "labels": {"env": "prod", "rack": "7"}, "clientID": "box-7", "agentTLSMode": "system-store",
        "proxy": "http://site:secret-word@proxy.example:3128", "noProxy": ".svc",
        "fleetAgent": {"nodeSelector": {"role": "edge"}, "tolerations": [{"key": "a", "operator": "Exists"}]},
        "global": {"cattle": {"systemDefaultRegistry": "registry.example"}}, "imagePullSecrets": ["one", {"name": "two"}],
        "tolerations": [{"key": "b", "operator": "Exists"}], "resources": {"limits": {"memory": "1Gi"}},
        "tokenName": "t", "systemRegistrationNamespace": "n", "garbageCollectionInterval": "15m",
    });
    let objects = render("pinnace-agent", &agent_values(fleets));
    let pod = &find(&objects, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(pod["nodeSelector"], json!({"kubernetes.io/os": "linux", "role": "edge"}));
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "one"}, {"name": "two"}]));
    assert_eq!(pod["containers"][0]["image"], format!("registry.example/pinnace-agent:{VERSION}"));
    assert_eq!(
        (&pod["tolerations"][1]["key"], &pod["containers"][0]["resources"]["limits"]["memory"]),
        (&json!("a"), &json!("1Gi"))
    );
    assert_has(&pod.to_string(), &["env=prod,rack=7", "box-7", "system-store", "HTTPS_PROXY", ".svc"]);
    assert!(!pod.to_string().contains("secret-"));

    let roles = |rbac: Value| {
        let objects = render("pinnace-agent", &agent_values(json!({"rbac": rbac})));
        objects
            .iter()
            .filter_map(|object| object["roleRef"]["name"].as_str())
            .filter(|name| !name.contains(':'))
            .collect::<String>()
    };
    assert_eq!(
        [json!({}), json!({"clusterRole": "edit"}), json!({"create": false})].map(roles),
        ["cluster-admin", "edit", ""]
    );
}

#[test]
fn the_upstreams_chart_passes_tls_through_an_ingress_or_ends_it_there() {
    let objects =
        render("pinnace-upstream", &upstream_values(json!({"agentService": {"type": "LoadBalancer"}})));
    let services = objects.iter().filter(|object| object["kind"] == "Service");
    assert!(services.map(|service| &service["spec"]["type"]).eq(["ClusterIP", "LoadBalancer"].iter()));
    assert_eq!(
        find(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["image"],
        format!("localhost/pinnace-upstream:{VERSION}")
    );

    for (controller, mode, kind, expected) in [
        (
            "traefik",
            "passthrough",
            "IngressRouteTCP",
            &["HostSNI(`up.example`)", r#""passthrough":true"#][..],
        ),
        ("traefik", "terminate", "ServersTransport", &[r#""serverName":"up.example""#, "own-ca"]),
        ("nginx", "passthrough", "Ingress", &["ssl-passthrough", "own-agents"]),
        ("nginx", "terminate", "Ingress", &["backend-protocol", r#""secretName":"mine""#]),
    ] {
        let ingress = json!({"enabled": true, "controller": controller, "mode": mode});
        let objects = render(
            "pinnace-upstream",
            &upstream_values(json!({"ingress": ingress, "tls": {"secretName": "mine", "ca": "PEM"}})),
        );
        assert_has(&find(&objects, kind).to_string(), expected);
        assert!(!find(&objects, kind).to_string().contains("admin"));
        assert_has(&find(&objects, "Deployment").to_string(), &["--tls-cert=", "--tls-ca="]);
    }
}

#[test]
fn the_upstreams_chart_runs_replicas_on_postgresql_with_no_volume() {
    let database = json!({"secretName": "db-app", "caSecretName": "db-ca"});
    let objects = render("pinnace-upstream", &upstream_values(json!({"replicas": 3, "database": database})));
    let spec = &find(&objects, "Deployment")["spec"];
    assert_eq!((&spec["replicas"], &spec["strategy"]["type"]), (&json!(3), &json!("RollingUpdate")));
    assert_has(
        &spec.to_string(),
        &[r#"{"key":"uri","name":"db-app"}"#, "PINNACE_DATABASE_URL", "verify-full", "db-ca"],
    );
    assert_eq!(find(&objects, "PodDisruptionBudget")["spec"]["selector"], spec["selector"]);
    assert!(!json!(objects).to_string().to_lowercase().contains("volumeclaim"));
}

#[test]
fn a_service_monitor_leads_to_the_metrics_port_and_the_rules_are_the_tested_ones() {
    let metrics = json!({"serviceMonitor": {"enabled": true, "labels": {"release": "prom"}}, "prometheusRule": {"enabled": true}});
    let objects =
        render("pinnace-upstream", &upstream_values(json!({"metrics": metrics, "auditRetention": 0})));
    let (monitor, container) = (
        find(&objects, "ServiceMonitor"),
        &find(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0],
    );
    let selector = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    let is_selected =
        |object: &&Value| selector.iter().all(|(key, value)| object["metadata"]["labels"][key] == *value);
    let [service] = Vec::from_iter(objects.iter().filter(is_selected))[..] else {
        panic!("it must select one Service")
    };
    let port = &service["spec"]["ports"][0];
    assert_eq!(
        (&port["name"], &port["targetPort"]),
        (&monitor["spec"]["endpoints"][0]["port"], &container["ports"][2]["name"])
    );
    assert_has(
        &container["args"].to_string(),
        &[
            &format!("--metrics-listen=[::]:{}", container["ports"][2]["containerPort"]),
            "--audit-retention=0",
        ],
    );
    assert_eq!(monitor["metadata"]["labels"]["release"], "prom");
    let rules = std::fs::read(repository().join("charts/pinnace-upstream/alerts.yaml")).unwrap();
    assert_eq!(find(&objects, "PrometheusRule")["spec"], pinnace_yaml::read_one(&rules).unwrap().0);
}

#[test]
fn an_upgrade_does_not_end_tls_at_the_ingress_before_its_ca_is_announced() {
    let cluster = ControlPlane::kubectl_in(shared_plane());
    cluster.run("create namespace moving").unwrap();
    let upgrade =
        format!("upgrade --install --kubeconfig {} --namespace moving own", cluster.kubeconfig.display());
    let upgrade = |more: Value| helm(&upgrade, "pinnace-upstream", &upstream_values(more));
    let ingress = json!({"enabled": true, "controller": "nginx", "mode": "terminate"});
    let terminating = json!({"ingress": ingress, "tls": {"secretName": "mine", "ca": "PEM"}});
    upgrade(json!({})).unwrap().ok().unwrap();
    assert_has(&refused(upgrade(terminating.clone())), &["do not trust the Ingress's certificate yet"]);
    upgrade(json!({"tls": {"ca": "PEM"}})).unwrap().ok().unwrap();
    upgrade(terminating).unwrap().ok().unwrap();
}

#[test]
fn an_upgrade_does_not_swap_the_database_under_a_running_upstream() {
    let cluster = ControlPlane::kubectl_in(shared_plane());
    cluster.run("create namespace swapping").unwrap();
    let upgrade =
        format!("upgrade --install --kubeconfig {} --namespace swapping own", cluster.kubeconfig.display());
    let upgrade = |more: Value| helm(&upgrade, "pinnace-upstream", &upstream_values(more));
    let shared = json!({"replicas": 2, "database": {"secretName": "db"}});
    upgrade(json!({})).unwrap().ok().unwrap();
    assert_has(&refused(upgrade(shared.clone())), &["runs on SQLite", "pinnace backup"]);
    cluster.run("--namespace swapping delete deployment own").unwrap();
    upgrade(shared.clone()).unwrap().ok().unwrap();
    upgrade(shared).unwrap().ok().unwrap();
    cluster.run("--namespace swapping get persistentvolumeclaim own").unwrap();
}

#[test]
fn wrong_values_are_refused_with_their_names() {
    for (chart, values, expected) in [
        ("pinnace-agent", json!({}), "apiServerURL is missing"),
        ("pinnace-agent", agent_values(json!({"agentTLSMode": "insecure"})), "/agentTLSMode"),
        (
            "pinnace-agent",
            agent_values(json!({"agentTLSMode": "strict", "apiServerCA": ""})),
            "needs an apiServerCA",
        ),
        ("pinnace-agent", agent_values(json!({"clientId": "a"})), "'clientId' not allowed"),
        ("pinnace-agent", agent_values(json!({"labels": {"a": "b,c=d"}})), "/labels/a"),
        ("pinnace-agent", agent_values(json!({"labels": {"version": 1.5}})), "/labels/version"),
        ("pinnace-agent", agent_values(json!({"clientID": 5349})), "/clientID"),
        ("pinnace-upstream", json!({}), "url is missing"),
        ("pinnace-upstream", upstream_values(json!({"replicas": 2})), "needs PostgreSQL"),
        ("pinnace-upstream", upstream_values(json!({"database": {"caSecretName": "ca"}})), "has no effect"),
        ("pinnace-upstream", json!({"url": "http://up.example"}), "/url"),
        (
            "pinnace-upstream",
            upstream_values(json!({"tls": {"secretName": "mine"}})),
            "agents would not trust",
        ),
        (
            "pinnace-upstream",
            upstream_values(json!({"ingress": {"enabled": true, "mode": "terminate"}})),
            "needs the Ingress's certificate",
        ),
    ] {
        assert_has(&refused(helm("template own", chart, &values)), &[expected]);
    }
}

#[test]
fn systemd_accepts_the_unit() {
    let unit = std::fs::read_to_string(repository().join("systemd/pinnace.service")).unwrap();
    let unit = unit.replace("/usr/local/bin/pinnace", program("pinnace").unwrap().to_str().unwrap());
    let folder = crate::charts::folder(&[("pinnace.service", &unit)]);
    let checked = run(
        system_command("systemd-analyze").unwrap().arg("verify").arg(folder.path().join("pinnace.service")),
        "",
    )
    .unwrap();
    assert!(checked.code == Some(0) && !checked.stderr.contains("pinnace"), "{checked:?}");
}

/// Or the first version from the upstream would replace every agent's pod, and perhaps with one that cannot run.
#[test]
fn the_values_that_the_agent_keeps_give_the_same_objects_and_no_secret() {
    let site = json!({
        "proxy": "http://site:secret-word@proxy.example", "labels": {"rack": "1000000"}, "healthPort": 18080,
        "extraEnv": [{"name": "PINNACE_LOG_LEVEL", "value": "debug"}], "rbac": {"clusterRole": ""}, "priorityClassName": "",
        "resources": {"limits": null}, "podSecurityContext": {"runAsUser": null}, "securityContext": {"readOnlyRootFilesystem": false},
    });
    let mut installed = render("pinnace-agent", &agent_values(site));
    let kept = find(&installed, "ConfigMap")["data"]["values.yaml"].as_str().unwrap().to_owned();
    assert!(!kept.contains("secret-"), "{kept}");
    installed.retain(|object| object["kind"] != "Secret" && object["kind"] != "ConfigMap");
    assert_eq!(render("pinnace-agent", &serde_json::from_str(&kept).unwrap()), installed);
}

#[test]
fn the_upstream_gets_a_token_only_to_follow_its_own_cluster() {
    for (mirror, flag, has_token) in [
        (json!({}), "--manage-agents", false),
        (json!({"enabled": true}), "--mirror-in-cluster", true),
        (json!({"enabled": true, "kubeconfigSecretName": "there"}), "--mirror-kubeconfig", false),
    ] {
        let objects = render(
            "pinnace-upstream",
            &upstream_values(json!({"mirror": mirror, "manageAgents": true, "scanImages": true})),
        );
        let pod = &find(&objects, "Deployment")["spec"]["template"]["spec"];
        assert_has(&pod["containers"][0]["args"].to_string(), &[flag, "--scan-images"]);
        let is_bound = objects.iter().any(|object| object["kind"] == "ClusterRoleBinding");
        assert_eq!((&pod["automountServiceAccountToken"], is_bound), (&json!(has_token), has_token));
    }
}
