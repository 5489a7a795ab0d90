//! From a push to the clusters.

use std::time::Duration;

use aws_lc_rs::hmac;

use crate::fixture::*;
use crate::forge::*;
use crate::origin::git;

fn patch(hub: &Hub, spec: Value) {
    hub.admin.run(&format!("patch gitrepo app --type merge -p {}", json!({"spec": spec}))).unwrap();
}

#[test]
fn a_cluster_follows_pushes_over_https_and_a_broken_bundle_costs_nothing() {
    let (site, forge) = (Site::new(), Forge::start());
    let (a, moving) = (config_map("a", "1"), config_map("moving", "1"));
    let first = forge.push(&[
        ("one/fleet.yaml", "namespace: elsewhere"),
        ("one/a.yaml", &format!("{a}{moving}")),
        ("two/fleet.yaml", ""),
        ("two/b.yaml", &config_map("b", "1")),
        ("three/fleet.yaml", ""),
        ("three/c.yaml", &config_map("c", "1")),
    ]);
    forge.follow(&site.admin, "app", json!({"targetNamespace": site.id}));
    site.admin.run("wait --for=condition=Ready --timeout=120s gitrepo/app").unwrap();
    assert_has(&site.admin.run("get gitrepos").unwrap(), &["BUNDLEDEPLOYMENTS-READY", &first, "3/3"]);
    let status = await_commit(&site.admin, "app", &first);
    assert_eq!(
        [&status["readyClusters"], &status["desiredReadyClusters"], &status["resourceCounts"]["ready"]],
        [1, 1, 4]
    );
    let uid = || site.edge.get("configmap moving").unwrap()["metadata"]["uid"].take();
    let (before, revision) = (uid(), site.revision());
    forge.origin.requests.lock().unwrap().clear();
    await_that("it has polled twice", || forge.origin.requests.lock().unwrap().len() >= 4);
    assert_eq!(site.revision(), revision, "polling writes nothing");

    // An object moves into a bundle that cannot be read, and a third bundle goes.
    std::fs::remove_dir_all(forge.work.join("three")).unwrap();
    let broken = forge.push(&[
        ("one/a.yaml", &config_map("a", "2")),
        ("two/moved.yaml", &moving),
        ("two/fleet.yaml", "\nhelm: ["),
    ]);
    await_repo(
        &site.admin,
        "app",
        "ReadFailed",
        &[&broken[..7], " two/fleet.yaml:", &format!("the last good commit is {}", &first[..7])],
    );
    await_field(&site.edge, "configmap a", "/data/key", "2");
    site.await_message("app-one", &["the folder two in the same repository cannot be read"]);
    await_names(&site.admin, "bundles", &["app-one", "app-three", "app-two"]);

    let mended = forge.push(&[("two/fleet.yaml", "")]);
    await_names(&site.admin, "bundledeployments -A", &["app-one", "app-two"]);
    assert_eq!(await_repo(&site.admin, "app", "", &[])["commit"], mended);
    await_field(&site.edge, "configmap moving", "/metadata/labels/pinnace~1deployment", "app-two");
    assert_eq!(uid(), before);

    // The default branch was chosen when there was no such one.
    git(&forge.work, &format!("push origin {first}:refs/heads/master"));
    let generations =
        || site.admin.run("get bundles,bundledeployments -A -o jsonpath={..metadata.generation}").unwrap();
    let (before, other) = (generations(), forge.push(&[("README.md", "news")]));
    await_commit(&site.admin, "app", &other);
    await_repo(&site.admin, "app", "", &[]);
    assert_eq!(generations(), before);

    site.admin.run("delete gitrepo app").unwrap();
    await_names(&site.edge, "configmaps -l pinnace/deployment", &[]);
}

/// rancher/fleet#719, with each removal waiting for approval.
#[test]
fn a_cluster_follows_over_ssh_and_changing_paths_hands_its_objects_over() {
    let (site, forge) = (Site::start(Hub::new("--removal-limit 0"), shared_plane(), ""), Forge::start());
    let ((_sshd, url), a) = (forge.start_sshd(), config_map("a", "1"));
    forge.push(&[("old/a.yaml", &format!("{a}{}", config_map("dropped", "1"))), ("new/a.yaml", &a)]);
    // As a Windows editor would save it.
    let key = std::fs::read_to_string(forge.path("key")).unwrap().trim().replace('\n', "\r\n");
    write_files(&forge.path(""), &[("saved", &key)]);
    let secret = |more: &str| {
        let files = format!("--from-file ssh-privatekey={} {more}", forge.path("saved").display());
        let _ = site.admin.run("delete secret key");
        site.admin.run(&format!("create secret generic key --type kubernetes.io/ssh-auth {files}")).unwrap();
    };
    secret("");
    forge.follow(
        &site.admin,
        "app",
        json!({"repo": url, "clientSecretName": "key", "paths": ["old"], "targetNamespace": site.id}),
    );
    await_repo(&site.admin, "app", "FetchFailed", &["Host key verification failed", "known_hosts"]);
    secret(&format!("--from-file {}", forge.path("known_hosts").display()));
    await_repo(&site.admin, "app", "", &[]);
    let uid = || site.edge.get("configmap a").unwrap()["metadata"]["uid"].take();
    let before = uid();

    for (path, leaving) in [("new", "old"), ("old", "new"), ("new", "old")] {
        patch(&site, json!({"paths": [path]}));
        await_repo(&site.admin, "app", "RemovalWaiting", &[&format!("bundle/app-{leaving}")]);
        site.await_ready(&format!("app-{path}"));
        await_field(&site.edge, "configmap a", "/metadata/labels/pinnace~1deployment", format!("app-{path}"));
    }
    site.prove_repair("dropped");
    assert_has(&site.pinnace("approve gitrepo/app").ok().unwrap(), &["removes app-old from 1 cluster"]);
    await_names(&site.edge, "configmaps -l pinnace/deployment", &["a"]);
    let commit = forge.push(&[("new/a.yaml", &config_map("a", "2"))]);
    await_field(&site.edge, "configmap a", "/data/key", "2");
    assert_eq!((uid(), &await_repo(&site.admin, "app", "", &[])["commit"]), (before, &json!(commit)));
    assert!(!site.agent.log().contains("ERROR"), "{}", site.agent.log());
}

/// rancher/fleet#1118
#[test]
fn failing_servers_leave_the_last_good_version_and_are_outlasted() {
    let (hub, forge) = (Hub::new(""), Forge::start());
    let (site, message) =
        (hub.caller("shop", json!({})), |parts: &[&str]| await_repo(&hub.admin, "app", "ReadFailed", parts));
    for version in ["1.0.0", "2.0.0"] {
        forge
            .origin
            .add_chart(&[("Chart.yaml", &format!("{{apiVersion: v2, name: web, version: {version}}}"))]);
    }
    let fleet =
        |version: &str| format!("helm: {{repo: '{}/charts', chart: web, version: {version}}}", forge.url);
    let first = forge.push(&[("fleet.yaml", &fleet("1.0.0"))]);
    forge.follow(&hub.admin, "app", json!({"helmSecretName": "login"}));
    let status = message(&["401", "spec.helmRepoURLRegex is not set"]);
    let suggested = status["display"]["message"].as_str().unwrap().rsplit('\'').nth(1).unwrap().to_owned();
    patch(&hub, json!({"helmRepoURLRegex": suggested}));
    let good = site.await_bundles(&["app"]);
    let synced = await_commit(&hub.admin, "app", &first)["lastSyncedTime"].take();
    let age = format!("the last good commit is {}, from {}", &first[..7], synced.as_str().unwrap());

    let refusals = |path: &str| {
        std::fs::read_to_string(forge.path("access.log")).unwrap().matches(&format!("503 {path}")).count()
    };
    write_files(&forge.path(""), &[("down-git", ""), ("down-charts", "")]);
    await_that("three polls have failed", || refusals("/fleet.git") >= 3);
    await_repo(&hub.admin, "app", "FetchFailed", &["503", &age]);
    std::fs::remove_file(forge.path("down-git")).unwrap();
    let second = forge.push(&[("fleet.yaml", &fleet("2.0.0"))]);
    await_that("three fetches have failed", || refusals("/charts") >= 3);
    message(&["cannot get the chart web", "503", &age]);
    assert_eq!(site.await_bundles(&["app"]), good);

    // Neither needs the repository.
    patch(&hub, json!({"paused": true, "keepResources": true}));
    let spec = hub.admin.get("bundle app").unwrap()["spec"].take();
    assert_eq!([&spec["paused"], &spec["keepResources"]], [true, true]);
    patch(&hub, json!({"paused": false}));
    std::fs::remove_file(forge.path("down-charts")).unwrap();
    await_commit(&hub.admin, "app", &second);
    await_that("it has the new chart", || {
        site.await_bundles(&["app"])["deployments"][0]["content"] != good["deployments"][0]["content"]
    });
    assert!(!hub.upstream.process.log().contains(PASSWORD));
}

#[test]
fn revisions_globs_listed_bundles_and_submodules_give_fleets_bundles() {
    let (mut hub, forge) = (Hub::new(""), Forge::start());
    let library = forge.add_repository("library", "library");
    let pinned = push_from(&library, &[("a.yaml", &config_map("a", "pinned"))]);
    push_from(&library, &[("a.yaml", &config_map("a", "newer"))]);
    git(&forge.work, &format!("update-index --add --cacheinfo 160000,{pinned},apps/Lib"));
    std::fs::create_dir_all(forge.work.join("apps/Lib")).unwrap();
    let first = forge.push(&[
        (".gitmodules", "[submodule \"lib\"]\npath = apps/Lib\nurl = ../library.git\n"),
        ("apps/README.md", ""),
        ("apps/shop/a.yaml", &config_map("a", "1")),
        ("apps/shop/prod.yaml", "defaultNamespace: prod"),
    ]);
    git(&forge.work, "tag -a v1 -m first");
    let second = forge.push(&[("apps/till/a.yaml", &config_map("a", "1"))]);

    forge.follow(&hub.admin, "app", json!({"paths": ["/apps/*/"], "targets": []}));
    await_repo(&hub.admin, "app", "NoTargets", &["no cluster matches", "the ClusterGroup default"]);
    await_names(&hub.admin, "bundles", &["app-apps-lib-d9a70323", "app-apps-shop", "app-apps-till"]);
    assert_has(
        &hub.admin.run("get bundles -o yaml").unwrap(),
        &["pinned", &format!("fleet.cattle.io/commit: {second}")],
    );
    for (revision, commit) in [("v1", &first), (&second, &second), (&first[..10], &first)] {
        patch(&hub, json!({"revision": revision}));
        await_commit(&hub.admin, "app", commit);
    }
    patch(&hub, json!({"revision": null, "paths": ["aps/*", "apps/shop"]}));
    await_repo(&hub.admin, "app", "ReadFailed", &["\"aps/*\" has no bundle, so none is removed"]);
    patch(&hub, json!({"branch": "v1"}));
    await_repo(&hub.admin, "app", "FetchFailed", &["no branch v1", "spec.revision"]);
    patch(
        &hub,
        json!({"branch": "main", "forceSyncGeneration": 2, "bundles": [{"base": "apps/shop", "options": "prod.yaml"}]}),
    );
    await_names(&hub.admin, "bundles", &["app-apps-shop-prod"]);
    let spec = hub.admin.get("bundle app-apps-shop-prod").unwrap()["spec"].take();
    assert_eq!(
        json!([spec["defaultNamespace"], spec["forceSyncGeneration"], spec["resources"][1]]),
        json!(["prod", 2, null])
    );

    patch(&hub, json!({"bundles": [{"base": "apps/shop", "options": "prod.yaml"}, {"base": "nest"}]}));
    forge.push(&[("nest/inner/fleet.yaml", ""), ("nest/inner/a.yaml", &config_map("a", "1"))]);
    await_repo(&hub.admin, "app", "ReadFailed", &["nest: it has no objects"]);
    patch(&hub, json!({"bundles": [{"base": "apps/shop", "options": "prod.yaml"}]}));

    // The name is taken both ways.
    let rival = hub.upstream.apply("app-apps-shop-prod", &forge.work.join("apps/till"), "--all-clusters");
    assert_has(&refused(rival), &["it belongs to GitRepo app"]);
    forge.follow(
        &hub.admin,
        "app-apps",
        json!({"bundles": [{"base": "apps/till", "options": "/../../named.yaml"}]}),
    );
    let third = forge.push(&[("named.yaml", "name: app-apps-shop-prod")]);
    await_repo(
        &hub.admin,
        "app-apps",
        "ReadFailed",
        &["the bundle app-apps-shop-prod belongs to GitRepo app"],
    );
    hub.admin.run("delete gitrepo app-apps").unwrap();

    await_commit(&hub.admin, "app", &third);
    let synced = await_repo(&hub.admin, "app", "NoTargets", &[]);
    forge.origin.requests.lock().unwrap().clear();
    hub.upstream.restart("").unwrap();
    await_that("it has polled twice", || forge.origin.requests.lock().unwrap().len() >= 4);
    assert_eq!(await_repo(&hub.admin, "app", "NoTargets", &[]), synced, "a restart reads nothing again");
}

#[test]
fn a_webhook_with_the_secret_brings_a_commit_and_no_other_does() {
    let (hub, forge) = (Hub::new(""), Forge::start());
    let first = forge.push(&[("a.yaml", &config_map("a", "1"))]);
    hub.admin.run("create secret generic hook --from-literal github=one --from-literal gitlab=two --from-literal gitea=three").unwrap();
    forge.follow(&hub.admin, "app", json!({"disablePolling": true, "webhookSecret": "hook"}));
    await_commit(&hub.admin, "app", &first);
    let github =
        json!({"ref": "refs/heads/main", "repository": {"ssh_url": "git@127.0.0.1:fleet.git"}}).to_string();
    let gitlab = json!({"project": {"git_http_url": format!("{}/fleet.git", forge.url)}}).to_string();
    let sign = |key: &str, body: &str| {
        hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), body.as_bytes()))
    };
    let call = |header: &str, value: &str, body: &str| {
        hub.http()
            .post(hub.agent_url("/webhook"))
            .header(header, value)
            .body(body.to_owned())
            .send()
            .unwrap()
            .status()
            .as_u16()
    };

    forge.push(&[]);
    forge.origin.requests.lock().unwrap().clear();
    let other = github.replace("fleet.git", "other.git");
    for (header, value, body, expected) in [
        ("x-hub-signature-256", format!("sha256={}", sign("two", &github)), &github, 401),
        ("x-hub-signature-256", format!("sha256={}", sign("one", &other)), &other, 401),
        ("x-gogs-signature", sign("", &github), &github, 401),
        ("x-gitlab-token", "one".into(), &gitlab, 401),
        ("x-github-event", "push".into(), &github, 401),
        ("x-gitlab-token", "two".into(), &"[".to_owned(), 400),
    ] {
        assert_eq!(call(header, &value, body), expected, "{header}");
    }
    // That nothing happens shows only over a stretch of time: two of its polling intervals.
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(*forge.origin.requests.lock().unwrap(), [""; 0]);
    for (header, value, body) in [
        ("x-hub-signature-256", format!("sha256={}", sign("one", &github)), &github),
        ("x-gitea-signature", sign("three", &github), &github),
        ("x-gitlab-token", "two".into(), &gitlab),
    ] {
        let commit = forge.push(&[]);
        assert_eq!(call(header, &value, body), 202);
        await_commit(&hub.admin, "app", &commit);
    }
}
