//! Image scans, against crane's registry and a real git server.

use std::os::unix::fs::PermissionsExt;

use crate::fixture::*;
use crate::forge::{Forge, PASSWORD, await_commit, await_repo, nginx};
use crate::origin::git;

struct Registry {
    /// It takes anything, without TLS.
    open: String,
    /// The same behind a login and TLS, with two tags to a page.
    guarded: String,
    folder: std::path::PathBuf,
    _processes: [Process; 2],
}

impl Registry {
    /// It has the forge's certificate and login.
    fn beside(forge: &Forge) -> Self {
        let (open, port, folder) =
            (format!("127.0.0.1:{}", free_port().unwrap()), free_port().unwrap(), forge.path("registry"));
        write_files(&folder, &[("file", "")]);
        for name in ["own.crt", "own.key", "users"] {
            std::fs::copy(forge.path(name), folder.join(name)).unwrap();
        }
        let mut crane = Process::start(
            command("crane").unwrap().args(["registry", "serve", "--address", &open]),
            &folder.join("crane.log"),
        )
        .unwrap();
        crane.await_log("serving").unwrap();
        let server = format!(
            "auth_basic registry; auth_basic_user_file users; location / {{ proxy_pass http://{open}; }}
             location ~ /tags/list$ {{ proxy_pass http://{open}$uri?n=2&last=$arg_last; }}"
        );
        let _processes = [nginx(&folder, port, "$status $request_uri", &server), crane];
        Self { open, guarded: format!("127.0.0.1:{port}"), folder, _processes }
    }

    /// Returns the digest, which differs for each.
    fn push(&self, image: &str) -> String {
        write_files(&self.folder, &[("file", image)]);
        run(system_command("tar").unwrap().current_dir(&self.folder).args(["-cf", "layer.tar", "file"]), "")
            .unwrap()
            .ok()
            .unwrap();
        let mut crane = command("crane").unwrap();
        crane.current_dir(&self.folder).args([
            "append",
            "-f",
            "layer.tar",
            "-t",
            &format!("{}/{image}", self.open),
        ]);
        run(&mut crane, "").unwrap().ok().unwrap().trim().rsplit('@').next().unwrap().into()
    }

    fn give_login(&self, hub: &Hub, password: &str, ca: &str) {
        let auths = json!({"auths": {&self.guarded: {"username": "clerk", "password": password}}});
        let data = json!({".dockerconfigjson": auths.to_string(), "ca.crt": ca});
        hub.admin.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull"}, "stringData": data}).to_string()).unwrap();
    }
}

/// Waits until the branch has this file, and brings the clone up to it.
#[track_caller]
fn await_file(forge: &Forge, name: &str, expected: &str) {
    let found = eventually(|| {
        git(&forge.work, "pull --ff-only origin main");
        let text = std::fs::read_to_string(forge.work.join(name))?;
        ensure!(text == expected, "{text:?} is not {expected:?}");
        Ok(())
    });
    found.unwrap();
}

fn marked(value: &str, marker: &str) -> String {
    format!("{value} # {{\"$imagescan\": \"{marker}\"}}")
}

#[test]
fn a_new_tag_goes_from_the_registry_through_git_to_the_cluster() {
    let (forge, site) = (Forge::start(), Site::start(Hub::new("--scan-images"), shared_plane(), ""));
    let registry = Registry::beside(&forge);
    let digests = ["1.10", "1.2.0", "1.9.0", "2.0.0", "1.11.0-rc.1", "latest"]
        .map(|tag| registry.push(&format!("team/app:{tag}")));
    let image = format!("{}/team/app", registry.guarded);
    let file = |whole: &str, name: &str, tag: &str, digest: &str| {
        let lines = [
            "\u{feff}# Kept: é".into(),
            "apiVersion:   v1\r\nkind: ConfigMap\r\nmetadata: {name: app}\r\n\r\ndata:".into(),
            format!("    key: {}", marked(whole, "app")),
            format!("    name: {}", marked(&format!("'{name}'"), "app:name")),
            format!("    tag:  {}", marked(tag, "app:tag")),
            format!("    pinned: {}", marked(&format!("\"{digest}\""), "app:digest")),
            format!("    other: {}", marked("as-it-was", "gone")),
            format!("    text: |\r\n      image: {}", marked("as-it-was", "app")),
        ];
        lines.join("\r\n")
    };
    let scans = json!([
        {"image": image, "tagName": "app", "interval": "1s", "secretRef": {"name": "pull"}, "policy": {"semver": {"range": "^1"}}},
        {"image": format!("{}/absent", registry.open), "tagName": "gone"},
    ]);
    let (fleet, old) =
        (json!({"defaultNamespace": site.id, "imageScans": scans}).to_string(), file("a", "b", "c", "d"));
    forge.push(&[("app/fleet.yaml", &fleet), ("app/all.yaml", &old), ("elsewhere/all.yaml", &old)]);
    // With a work tree, this would make git change every line's end.
    write_files(&forge.work, &[(".gitattributes", "*.yaml text eol=lf")]);
    ["add .gitattributes", "commit -m attributes", "push origin HEAD"]
        .iter()
        .for_each(|step| drop(git(&forge.work, step)));
    let before = git(&forge.work, "show HEAD:app/all.yaml");
    let commit = json!({"authorName": "Image Bot", "authorEmail": "bot@example.com", "messageTemplate": "Use {{ index .Images 0 }}"});
    registry.give_login(&site, "wrong-word", &forge.ca());
    forge.follow(
        &site.admin,
        "shop",
        json!({"paths": ["a*"], "imageScanInterval": "1s", "imageScanCommit": commit}),
    );

    let scan = "imagescan imagescan-shop-app-0";
    await_field(&site.admin, scan, "/status/conditions/0/reason", "ScanFailed");
    let table = site.admin.run("get imagescans").unwrap();
    assert!(table.contains("refuses access") && !table.contains("wrong-word"), "{table}");
    registry.give_login(&site, PASSWORD, &forge.ca());
    let status = await_field(&site.admin, scan, "/status/latestTag", "1.10")["status"].take();
    assert_eq!([&status["latestImage"], &status["latestDigest"]], [&format!("{image}:1.10"), &digests[0]]);

    await_field(&site.edge, "configmap app", "/data/tag", "1.10");
    let bare = forge.path("fleet.git");
    let new = file(&format!("{image}:1.10"), &image, "\"1.10\"", &format!("{image}:1.10@{}", digests[0]));
    assert_eq!((git(&bare, "show main:app/all.yaml"), before), (new, old));
    assert_eq!(
        git(&bare, "show --name-only --format=%an|%ae|%s main"),
        format!("Image Bot|bot@example.com|Use {image}:1.10\n\napp/all.yaml")
    );
    await_repo(
        &site.admin,
        "shop",
        "",
        &["ImagesSkipped: ImageScan imagescan-shop-app-1 fails: the registry has no such image"],
    );

    let digest = registry.push("team/app:1.12.0");
    await_field(&site.edge, "configmap app", "/data/pinned", format!("{image}:1.12.0@{digest}"));
    assert_has(&site.ask("audit"), &["upstream:imageScan", &format!("{image}:1.12.0")]);
    site.admin.run("delete gitrepo shop").unwrap();
    await_names(&site.admin, "imagescans", &[]);
}

#[test]
fn a_push_that_loses_a_race_starts_over_and_overwrites_nothing() {
    let (forge, hub) = (Forge::start(), Hub::new("--scan-images"));
    let registry = Registry::beside(&forge);
    ["app:b", "app:a", "app:c"].iter().for_each(|image| drop(registry.push(image)));
    let file = |tag: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{\n  tag: {}\n}}}}\n",
            marked(tag, "app:tag")
        )
    };
    forge.push(&[("a.yaml", &file("old"))]);
    let (bare, theirs) = (forge.path("fleet.git"), {
        write_files(&forge.work, &[("b.yaml", &config_map("theirs", "1"))]);
        ["add --all", "commit -m theirs", "push origin HEAD:refs/heads/side", "rev-parse HEAD"]
            .map(|step| git(&forge.work, step))[3]
            .clone()
    });
    // The other push lands while ours is being received. After that, the file `closed` makes the server refuse any.
    let hook = format!(
        "#!/bin/sh\ntest -f closed && echo protected branch >&2 && exit 1\ntest -f raced && exit 0\ntouch raced\n\
         env -u GIT_QUARANTINE_PATH git update-ref refs/heads/main {theirs}\n"
    );
    write_files(&bare, &[("hooks/pre-receive", &hook)]);
    std::fs::set_permissions(bare.join("hooks/pre-receive"), PermissionsExt::from_mode(0o755)).unwrap();
    forge.follow(&hub.admin, "shop", json!({"imageScanInterval": "1s"}));
    let scan = |more: Value| {
        let mut spec = json!({"image": format!("{}/app", registry.open), "tagName": "app", "gitrepoName": "shop", "interval": "1s"});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        hub.admin.apply(&resource("ImageScan", "app", json!({}), spec)).unwrap();
    };
    scan(json!({"policy": {"alphabetical": {}}}));
    await_file(&forge, "a.yaml", &file("c"));
    assert_eq!(git(&bare, "rev-parse main~1"), theirs);

    // With nothing new, scans go on and nothing is written.
    await_commit(&hub.admin, "shop", &git(&bare, "rev-parse main"));
    await_repo(&hub.admin, "shop", "NoTargets", &[]);
    let scans = || {
        std::fs::read_to_string(registry.folder.join("crane.log"))
            .unwrap()
            .matches("HEAD /v2/app/manifests/c")
            .count()
    };
    let pass = |rounds: usize| {
        let start = scans();
        await_that("it scans again", || scans() >= start + rounds);
    };
    pass(3);
    let revision = hub.revision();
    pass(3);
    assert_eq!(hub.revision(), revision);

    write_files(&bare, &[("closed", "")]);
    scan(json!({"policy": {"alphabetical": {"order": "asc"}}}));
    await_that("the refusal shows", || {
        hub.admin.run("describe gitrepo shop").unwrap().contains("protected branch")
    });
    std::fs::remove_file(bare.join("closed")).unwrap();
    await_file(&forge, "a.yaml", &file("a"));

    hub.admin.run(r#"patch gitrepo shop --type merge -p {"spec":{"imageScanInterval":"1h"}}"#).unwrap();
    scan(json!({"policy": {"alphabetical": {"order": "desc"}}}));
    await_field(&hub.admin, "imagescan app", "/status/latestTag", "c");
    await_that("it waits", || {
        hub.admin.run("describe gitrepo shop").unwrap().contains("allows the next commit at")
    });
    pass(4);
    await_file(&forge, "a.yaml", &file("a"));
}

#[test]
fn a_fleet_yaml_with_scans_says_what_it_needs() {
    let (forge, mut hub) = (Forge::start(), Hub::new(""));
    let fleet = "imageScans:\n- {image: '127.0.0.1:1/app', tagName: app}";
    let commit = forge.push(&[("fleet.yaml", fleet), ("a.yaml", &config_map("a", "1"))]);
    forge.follow(&hub.admin, "shop", json!({"revision": commit}));
    await_repo(&hub.admin, "shop", "ReadFailed", &["imageScans", "--scan-images"]);
    hub.upstream.restart("--scan-images").unwrap();
    await_names(&hub.admin, "imagescans", &["imagescan-shop-0"]);
    await_that("the pin is named", || {
        hub.admin.run("describe gitrepo shop").unwrap().contains("spec.revision pins it")
    });

    let commit = forge.push(&[("fleet.yaml", "")]);
    forge.follow(&hub.admin, "shop", json!({"revision": commit}));
    await_names(&hub.admin, "imagescans", &[]);
    await_that("it is forgotten", || {
        !hub.admin.run("get gitrepo shop -o json").unwrap().contains("ImageSynced")
    });

    for (entry, expected) in [
        ("{image: app}", "fleet.yaml:2: imageScans[0].tagName: is needed"),
        ("{image: app, tagName: a, policy: {semver: {range: new}}}", "is not a range"),
        ("{image: app, tagName: a, policy: {alphabetical: {order: up}}}", "must be asc or desc"),
    ] {
        let directory = hub.directory(&[("fleet.yaml", &format!("imageScans:\n- {entry}"))]);
        assert_has(&refused(hub.upstream.apply("bad", &directory, "")), &[expected]);
    }
}
