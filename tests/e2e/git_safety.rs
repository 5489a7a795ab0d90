//! What a repository's content, or a GitRepo's spec, must not be able to do to the upstream.

use std::os::unix::fs::symlink;

use crate::fixture::*;
use crate::forge::*;
use crate::origin::{Origin, git};

#[test]
fn content_reads_no_file_runs_no_program_and_removes_nothing_by_a_dangling_link() {
    let (hub, forge) = (Hub::new("--allow-local-repos"), Forge::start());
    let (secret, marker, local) =
        (hub.path("data/admin.kubeconfig"), hub.path("ran"), forge.path("fleet.git"));
    let good = forge.push(&[
        ("app/fleet.yaml", ""),
        ("app/a.yaml", &config_map("a", "1")),
        ("other/fleet.yaml", ""),
        ("other/b.yaml", &config_map("b", "1")),
    ]);
    forge.follow(&hub.admin, "app", json!({"repo": local}));
    await_commit(&hub.admin, "app", &good);
    let bundles = || hub.admin.run("get bundles -o jsonpath={..spec}{..deletionTimestamp}").unwrap();
    let before = bundles();
    let attempt = |prepare: &dyn Fn(), reason: &str, expected: &str| {
        git(&forge.work, &format!("reset --hard {good}"));
        git(&forge.work, "clean -ffd");
        prepare();
        let commit = ["add --all", "commit -m change", "push --force origin HEAD", "rev-parse HEAD"]
            .map(|step| git(&forge.work, step))[3]
            .clone();
        await_field(&hub.admin, "gitrepo app", "/status/pollingCommit", commit);
        let status = await_repo(&hub.admin, "app", reason, &[expected]);
        assert!(
            bundles() == before && !marker.exists() && !status.to_string().contains("checkouts"),
            "{status:#}"
        );
    };
    let (up, secret) = ("../".repeat(20), secret.display());
    for (name, text, expected) in [
        ("fleet.yaml", format!("helm: {{valuesFiles: ['{up}{secret}']}}"), "leads out of its repository"),
        ("fleet.yaml", "helm: {valuesFiles: [../.git/config]}".into(), "leads into .git"),
        (
            "fleet.yaml",
            format!("helm: {{chart: '{up}{}'}}", hub.path("data").display()),
            "leads out of its repository",
        ),
        (
            "fleet.yaml",
            format!("helm: {{chart: 'git::file://{}//app'}}", local.display()),
            "transport 'file' not allowed",
        ),
        (
            "fleet.yaml",
            format!("helm: {{chart: 'git::ext::touch {}'}}", marker.display()),
            "transport 'ext' not allowed",
        ),
        (
            "fleet.yaml",
            format!("helm: {{repo: 'file://{}', chart: a}}", hub.path("data").display()),
            "not the URL of a chart repository",
        ),
        ("fleet.yaml", format!("helm: {{values: {}1{}}}", "{a: ".repeat(99), "}".repeat(99)), "nested"),
        (
            "kustomization.yaml",
            format!("resources: ['git::file://{}//other']", local.display()),
            "transport 'file' not allowed",
        ),
    ] {
        attempt(&|| write_files(&forge.work.join("app"), &[(name, &text)]), "ReadFailed", expected);
    }
    attempt(
        &|| symlink(secret.to_string(), forge.work.join("app/b.yaml")).unwrap(),
        "ReadFailed",
        "app/b.yaml: this link leads out",
    );
    let dangle = || {
        std::fs::remove_dir_all(forge.work.join("other")).unwrap();
        symlink("moved", forge.work.join("other")).unwrap();
    };
    attempt(&dangle, "ReadFailed", "other: this link leads nowhere");
    let ignored = || (dangle(), write_files(&forge.work, &[(".fleetignore", "other")])).0;
    attempt(&ignored, "ReadFailed", "other: the bundle app-other was there");
    let submodule = |modules: &str| {
        git(&forge.work, "rm -r other");
        git(&forge.work, &format!("update-index --add --cacheinfo 160000,{good},other"));
        std::fs::create_dir(forge.work.join("other")).unwrap();
        write_files(&forge.work, &[(".gitmodules", modules)]);
    };
    let entry = format!("[submodule \"other\"]\npath = other\nurl = {}\n", local.display());
    attempt(&|| submodule(&entry), "FetchFailed", "transport 'file' not allowed");
    attempt(
        &|| submodule(&format!("{entry}update = none\n")),
        "ReadFailed",
        "other: this submodule cannot be checked out",
    );
    attempt(&|| drop(git(&forge.work, "rm -r app other")), "ReadFailed", "it has no bundle");
}

#[test]
fn logins_go_to_their_own_host_alone_and_a_spec_names_no_local_path_or_option() {
    let (hub, forge, stranger) = (Hub::new(""), Forge::start(), Origin::start());
    for (field, value) in [
        ("repo", "--upload-pack=id"),
        ("branch", "--exec=id"),
        ("revision", "a:b"),
        ("helmRepoURLRegex", "("),
    ] {
        let mut spec = json!({"repo": "https://127.0.0.1:1/a"});
        spec[field] = value.into();
        assert_has(
            &refused(hub.admin.attempt("apply -f -", &resource("GitRepo", "bad", json!({}), spec))),
            &[&format!("spec.{field}")],
        );
    }
    forge.follow(&hub.admin, "local", json!({"repo": forge.path("fleet.git")}));
    await_repo(&hub.admin, "local", "NotAccepted", &["--allow-local-repos"]);

    // The forge's own index points at the stranger too.
    stranger.add_chart(&[("Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}")]);
    stranger
        .commit("v1", &[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", &config_map("a", "1"))]);
    stranger.helm(&format!("repo index --url {}/charts charts", stranger.url));
    write_files(
        &forge.path("charts"),
        &[(
            "index.yaml",
            &std::fs::read_to_string(stranger.folder.path().join("charts/index.yaml")).unwrap(),
        )],
    );
    let chart = |helm: String| format!("helm: {{{helm}}}");
    let commit = forge.push(&[
        ("index/fleet.yaml", &chart(format!("repo: '{}/charts', chart: web", forge.url))),
        ("repo/fleet.yaml", &chart(format!("repo: '{}/charts', chart: web", stranger.url))),
        ("archive/fleet.yaml", &chart(format!("chart: '{}/charts/web-1.0.0.tgz'", stranger.url))),
        ("base/fleet.yaml", ""),
        ("base/kustomization.yaml", &format!("resources: ['{}/repo.git?ref=v1']", stranger.url)),
    ]);
    let logins = json!({"ind*": {"username": "clerk", "password": PASSWORD}}).to_string();
    hub.admin.run(&format!("create secret generic paths --from-literal secrets-path.yaml={logins}")).unwrap();
    hub.admin
        .run("create secret generic wrong --from-literal username=clerk --from-literal password=wrong")
        .unwrap();
    let spec = json!({"helmSecretName": "wrong", "helmSecretNameForPaths": "paths", "helmRepoURLRegex": forge.url, "caBundle": null});
    forge.follow(&hub.admin, "app", spec);
    await_repo(&hub.admin, "app", "FetchFailed", &["spec.caBundle"]);
    let ca = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, forge.ca());
    hub.admin.run(&format!("patch secret paths -p {}", json!({"stringData": {"secrets-path.yaml": logins.replace("}}", &format!(r#","caBundle":"{ca}"}}}}"#))}}))).unwrap();
    hub.admin.run(r#"patch gitrepo app --type merge -p {"spec":{"insecureSkipTLSVerify":true}}"#).unwrap();
    let status = await_commit(&hub.admin, "app", &commit);
    assert_has(
        &status["warnings"].to_string(),
        &[&format!("withheld from {}/charts,", stranger.url), "helmRepoURLRegex does not match"],
    );
    let requests = stranger.requests.lock().unwrap();
    assert!(requests.len() >= 5 && !requests.iter().any(|request| request.contains("login")), "{requests:?}");
    await_that("no login or checkout is left", || {
        hub.path("data/checkouts").read_dir().unwrap().count() == 0
    });
}
