//! Named credentials, and what each kind of them may do.

use reqwest::Method;

use crate::fixture::*;

const OURS: &str = "/apis/fleet.cattle.io/v1alpha1";

fn call(hub: &Hub, token: &str, method: Method, path: &str) -> (u16, String) {
    let reply = hub.http().request(method, hub.admin_url(path)).bearer_auth(token).body("{}").send().unwrap();
    (reply.status().as_u16(), String::from_utf8_lossy(&reply.bytes().unwrap()).into())
}

/// Each of our routes that changes something in a namespace, or hands out its content.
fn guarded(namespace: &str) -> Vec<(Method, String)> {
    let posts = [
        "approve",
        "deny",
        "rotate",
        "resume",
        "orphans/x/remove",
        "rollback/web",
        "removals/bundles/approve",
    ]
    .map(|path| (Method::POST, path));
    let others =
        [(Method::PUT, "applied/web"), (Method::DELETE, "tokens/enrol"), (Method::GET, "rollback/web")];
    let own = posts
        .into_iter()
        .chain(others)
        .map(|(method, path)| (method, format!("/pinnace/v1/namespaces/{namespace}/{path}")));
    own.chain([
        (Method::GET, format!("/api/v1/namespaces/{namespace}/secrets")),
        (Method::GET, format!("/api/v1/namespaces/{namespace}/secrets?watch=true")),
        (Method::DELETE, format!("{OURS}/namespaces/{namespace}/bundles/web")),
        (Method::GET, format!("/pinnace/v1/audit?namespace={namespace}")),
        (Method::GET, format!("{OURS}/contents")),
        (Method::GET, "/pinnace/v1/backup".into()),
        (Method::GET, "/pinnace/v1/credentials".into()),
        (Method::POST, "/pinnace/v1/credentials".into()),
        (Method::DELETE, "/pinnace/v1/credentials/x".into()),
        (Method::POST, "/pinnace/v1/ca/prepare".into()),
    ])
    .collect()
}

#[test]
fn a_viewer_sees_the_state_and_no_secret_content_or_value() {
    let hub = Hub::new("");
    let caller = hub.caller("c1", json!({}));
    hub.admin.apply(&resource("Cluster", "c1", json!({}), json!({"clientID": "c1", "templateValues": {"k": "hush-1"}, "agentEnvVars": [{"name": "A", "value": "hush-2"}]}))).unwrap();
    let options = json!({"values": {"a": "hush-3", "b": "${ .ClusterValues.k }"}, "templateValues": {"c": "hush-4"}, "repo": "https://u:hush-5@charts.invalid"});
    let spec = json!({"resources": [{"name": "a.yaml", "content": "hush-6"}], "helm": options, "targets": [{"clusterSelector": {}, "helm": {"values": {"d": "hush-7"}}}]});
    hub.admin.apply(&resource("Bundle", "web", json!({}), spec)).unwrap();
    hub.admin
        .apply(&resource(
            "GitRepo",
            "shop",
            json!({}),
            json!({"repo": "https://u:hush-8@127.0.0.1/r", "clientSecretName": "absent"}),
        ))
        .unwrap();
    hub.admin.run("create secret generic hush-9 --from-literal k=v").unwrap();
    let drift = json!({"kind": "ConfigMap", "name": "a", "patch": "hush-10", "message": "data.k differs"});
    caller.report(&caller.await_bundles(&["web"])["deployments"][0], json!({"modifiedStatus": [drift]}));
    hub.await_message("web", &["Modified"]);

    let viewer = hub.issue("vera", "--role viewer -A");
    let ticket = hub.ask_json("page")["url"].as_str().unwrap().split_once("#login=").unwrap().1.to_owned();
    let kinds = ["bundles", "bundledeployments", "clusters", "gitrepos"];
    let forms = ["", "?watch=true&timeoutSeconds=1"];
    let ours = [
        "status",
        "clusters",
        "namespaces/fleet-default/status/bundles/web",
        "namespaces/fleet-default/status/clusters/c1",
        "namespaces/fleet-default/explain/web?cluster=c1",
    ];
    let paths = kinds.iter().flat_map(|kind| forms.map(|form| format!("{OURS}/{kind}{form}")));
    let paths = Vec::from_iter(
        paths
            .chain(ours.map(|path| format!("/pinnace/v1/{path}")))
            .chain(["/api/v1/events".into(), format!("{OURS}/namespaces/fleet-default/bundles/web/status")]),
    );
    let all = |token: &str| {
        paths
            .iter()
            .map(|path| call(&hub, token, Method::GET, path))
            .inspect(|(code, text)| assert_eq!(*code, 200, "{text}"))
            .map(|(_, text)| text)
            .collect::<String>()
    };
    let whole = all(&hub.admin_token());
    assert!((1..=10).all(|number| whole.contains(&format!("hush-{number}"))));
    for token in [token_of(&viewer), ticket] {
        let seen = all(&token);
        assert!(seen.contains("data.k differs") && !seen.contains("hush"), "{seen}");
        for (method, path) in guarded("fleet-default") {
            assert_eq!(call(&hub, &token, method, &path).0, 403, "{path}");
        }
    }
    // Sorting asks for whole objects in a table.
    let sorted = viewer.attempt("get bundles --sort-by .metadata.name -v 10", "").unwrap();
    assert!(sorted.stderr.contains("pinnace/redacted") && !sorted.stderr.contains("hush"));
    assert_has(&hub.pinnace_as(&viewer, "explain web c1").ok().unwrap(), &["a viewer does not see them"]);
    assert_has(&refused(viewer.attempt("label cluster c1 a=b", "")), &["vera is a viewer's"]);
    let copy = viewer.run("get bundle web -o yaml").unwrap();
    assert_has(&refused(hub.admin.attempt("replace -f -", &copy)), &["was read by a viewer"]);
}

#[test]
fn an_admin_of_one_namespace_reaches_no_other() {
    let hub = Hub::new("");
    let caller = hub.caller("foreign", json!({}));
    hub.send("web", "--all-clusters", &[("a.yaml", &config_map("a", "1"))]);
    caller.await_bundles(&["web"]);
    let (tenant, directory) = (
        hub.issue("tom", "--role admin --namespaces team"),
        hub.directory(&[("a.yaml", &config_map("a", "1"))]),
    );
    tenant.apply(&resource("Cluster", "own", json!({}), json!({}))).unwrap();
    hub.pinnace_as(&tenant, &format!("apply mine --all-clusters {}", directory.display())).ok().unwrap();
    hub.pinnace_as(&tenant, "token create theirs").ok().unwrap();

    let (token, home) =
        (token_of(&tenant), hub.admin.get("cluster foreign").unwrap()["status"]["namespace"].take());
    let lists = [
        "bundles",
        "bundledeployments",
        "clusters",
        "clusterregistrations",
        "clusters?watch=true&timeoutSeconds=1",
    ]
    .map(|path| format!("{OURS}/{path}"));
    let others = [
        "/api/v1/secrets",
        "/api/v1/namespaces",
        "/api/v1/events",
        "/metrics",
        "/pinnace/v1/status",
        "/pinnace/v1/clusters",
        "/pinnace/v1/map",
        "/pinnace/v1/audit",
    ];
    for path in lists.iter().map(String::as_str).chain(others) {
        let [(_, all), (code, own)] =
            [hub.admin_token(), token.clone()].map(|token| call(&hub, &token, Method::GET, path));
        assert!(
            code == 200 && all.contains("fleet-default") && !own.contains("fleet-default"),
            "{path}: {own}"
        );
    }
    assert_has(&tenant.run("get bundledeployments -A").unwrap(), &["mine"]);
    assert_eq!(
        call(
            &hub,
            &token,
            Method::GET,
            &format!("{OURS}/namespaces/{}/bundledeployments/web", home.as_str().unwrap())
        )
        .0,
        404
    );
    let reads = [
        "status?namespace=fleet-default",
        "namespaces/fleet-default/explain/web",
        "namespaces/fleet%2Ddefault/status/clusters/foreign",
        "map?namespace=fleet-default&bundle=web",
        "ca",
    ];
    let fences = [
        format!("{OURS}/namespaces/team/bundlenamespacemappings"),
        format!("{OURS}/namespaces/team/gitreporestrictions"),
        "/api/v1/namespaces".into(),
    ];
    let reads = reads.map(|path| (Method::GET, format!("/pinnace/v1/{path}")));
    for (method, path) in
        guarded("fleet-default").into_iter().chain(reads).chain(fences.map(|path| (Method::POST, path)))
    {
        assert_eq!(call(&hub, &token, method, &path).0, 403, "{path}");
    }
    hub.await_answer(
        "explain team/mine foreign",
        &["no BundleNamespaceMapping lets it into namespace fleet-default"],
    );
    let mapping = json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": "BundleNamespaceMapping", "metadata": {"name": "all"}, "bundleSelector": {}, "namespaceSelector": {}});
    hub.admin.in_namespace("team").apply(&mapping.to_string()).unwrap();
    caller.report(&caller.await_bundles(&["mine", "web"])["deployments"][0], json!({"error": "no room"}));
    tenant.run("delete cluster own").unwrap();
    await_that("the tenant learns why", || hub.pinnace_as(&tenant, "status").stdout.contains("no room"));
    assert_has(&hub.pinnace_as(&tenant, "explain mine").stdout, &["your credential does not cover"]);
    assert_has(
        &refused(Ok(hub.pinnace_as(&tenant, "explain mine fleet-default/foreign"))),
        &["there is no cluster"],
    );
}

#[test]
fn a_credential_ends_when_it_expires_or_is_revoked_and_takes_its_watches_and_tickets_along() {
    let mut hub = Hub::new("");
    let (brief, ann) = (
        hub.issue("brief", "--role viewer -A --ttl 2s"),
        hub.issue("ann@example.com", "--role admin -A --ttl 90d"),
    );
    assert_has(&refused(Ok(hub.pinnace("access create ann@example.com --role viewer -A"))), &["--replace"]);
    for (flags, expected) in
        [("admin -A", "admin.kubeconfig"), ("Ann -A", "lowercase"), ("x -A --ttl 0", "ten years")]
    {
        assert_has(&refused(Ok(hub.pinnace(&format!("access create --role viewer {flags}")))), &[expected]);
    }
    assert_eq!(hub.pinnace("access create x --role admin -n team").code, Some(2));
    await_that("it has expired", || hub.pinnace_as(&brief, "status").stderr.contains("expired at"));
    hub.await_answer(
        "access list",
        &["ann@example.com admin in 89d admin all namespaces", "brief viewer expired"],
    );

    hub.upstream.restart("").unwrap();
    let url = hub.pinnace_as(&ann, "page").ok().unwrap();
    let ticket = url.trim().split_once("#login=").unwrap().1;
    let status = |token: &str| call(&hub, token, Method::GET, "/pinnace/v1/status").0;
    let parts = Vec::from_iter(ticket.splitn(4, '.'));
    let [longer, another] =
        [[parts[0], parts[1], "9999999999", parts[3]], [parts[0], parts[1], parts[2], "admin"]]
            .map(|parts| parts.join("."));
    assert_eq!([ticket, &longer, &another, ""].map(status), [200, 401, 401, 401]);
    hub.caller("early", json!({}));
    let mut watch =
        Process::start(&mut ann.command("get clusters --watch").unwrap(), &hub.path("watch.log")).unwrap();
    watch.await_log("early").unwrap();
    hub.ask("access revoke ann@example.com");
    hub.caller("late", json!({}));
    watch.await_exit().unwrap();
    assert!(!watch.log().contains("late"), "{}", watch.log());
    hub.issue("ann@example.com", "--role admin -A");
    assert_eq!(status(ticket), 401);
}
