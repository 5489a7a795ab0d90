//! Backups, restores by any means, orphans, and a disk that is full.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use reqwest::Method;

use crate::fixture::*;

fn copy_folder(from: &Path, to: &Path) {
    let _ = std::fs::remove_dir_all(to);
    run(system_command("cp").unwrap().arg("-a").args([from, to]), "").unwrap().ok().unwrap();
}

fn await_cluster(site: &Hub, name: &str, state: &str, parts: &[&str]) {
    let found = eventually(|| {
        let status = site.admin.get(&format!("cluster {name}"))?["status"].take();
        let message = status["conditions"][0]["message"].as_str().unwrap_or_default();
        ensure!(
            status["display"]["state"].as_str().unwrap_or_default() == state
                && parts.iter().all(|part| message.contains(part)),
            "{status:#}"
        );
        Ok(())
    });
    found.unwrap();
}

fn named_site(name: &str) -> Site {
    let hub = Hub::new("");
    hub.admin.apply(&resource("Cluster", name, json!({}), json!({"clientID": name}))).unwrap();
    Site::start(hub, shared_plane(), &format!("--client-id {name}"))
}

/// rancher/backup-restore-operator#164
#[test]
fn after_a_restore_clusters_reconnect_and_nothing_goes_back_or_away_unasked() {
    let mut site = named_site("oslo");
    site.deploy("app", "", &config_map("a", "old"));
    let (file, token) = (site.path("backup.zst"), site.upstream.token("later", "-n other").unwrap());
    assert_has(&site.pinnace(&format!("backup --plain {}", file.display())).ok().unwrap(), &["wrote"]);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    site.deploy("app", "", &(config_map("a", "new") + &config_map("added", "1")));
    site.deploy("newer", "", &config_map("b", "1"));
    let (later, flags) = (format!("{}-later", site.id), format!("--namespace {}-later", site.id));
    let _later = start_agent(&token, &site.edge, &flags, &site.path("later.log")).unwrap();
    let other = site.admin.in_namespace("other");
    await_field(&other, "clusters", "/items/0/status/conditions/0/status", "True");
    let own = site.directory(&[
        ("fleet.yaml", &format!("defaultNamespace: {later}")),
        ("a.yaml", &config_map("c", "1")),
    ]);
    site.upstream.apply("own", &own, "--all-clusters --wait -n other").unwrap().ok().unwrap();

    // Elsewhere: nothing is left of the old folder.
    site.upstream.process.kill();
    std::fs::remove_dir_all(site.path("data")).unwrap();
    site.pinnace(&format!("restore {} --data {}", file.display(), site.path("data").display())).ok().unwrap();
    site.upstream.restart("").unwrap();
    await_cluster(&site, "oslo", "Restored", &["changes the version of app; leaves newer orphaned"]);
    await_field(&other, "clusters", "/items/0/status/agent/deployed/0/name", "own");
    await_field(&other, "clusters", "/items/0/status/display/state", "Restored");
    assert_has(&site.pinnace("orphans list -n other").stderr, &["1 cluster(s) wait for approval"]);
    site.await_message("app", &["waits for `pinnace approve`"]);
    assert_has(&refused(Ok(site.pinnace("orphans remove newer oslo"))), &["until it is approved"]);
    site.restart_agent("--client-id oslo");
    site.upstream.restart("").unwrap();
    site.agent.await_log("gives no orders").unwrap();
    site.prove_repair("a");
    await_field(&site.edge, "configmap a", "/data/key", "new");

    // The operator first brings the upstream up to date, which a pause would undo.
    let pause = |paused: bool| {
        site.admin
            .run(&format!(r#"patch cluster oslo --type merge -p {{"spec":{{"paused":{paused}}}}}"#))
            .unwrap()
    };
    pause(true);
    site.publish("app", "", &(config_map("a", "new") + &config_map("added", "1")));
    assert_has(
        &refused(Ok(site.pinnace("approve clusters --all"))),
        &["sets app back to the backup's version"],
    );
    pause(false);
    await_cluster(&site, "oslo", "Restored", &["which leaves newer orphaned"]);
    assert_has(
        &site.pinnace("approve clusters --all --dry-run").ok().unwrap(),
        &["cluster/oslo approved, which leaves newer orphaned (dry run)"],
    );
    site.pinnace("approve cluster/oslo").ok().unwrap();
    await_cluster(&site, "oslo", "", &["orphaned", "newer"]);
    assert_has(&refused(Ok(site.pinnace("approve cluster/oslo"))), &["not held"]);
    site.prove_repair("b");
    assert!(!site.writes().iter().any(|write| write.starts_with("delete") && !write.contains("-agent/")));

    let listed = site.pinnace("orphans list -o json");
    assert_eq!(
        serde_json::from_str::<Value>(&listed.stdout).unwrap(),
        json!({"orphans": [{"cluster": "oslo", "bundle": "newer", "message": ""}]})
    );
    assert_has(&refused(Ok(site.pinnace("orphans remove app oslo"))), &["has no orphan app"]);
    site.agent.kill();
    site.pinnace("orphans remove newer --all").ok().unwrap();
    site.restart_agent("--client-id oslo");
    await_names(&site.edge, &format!("configmaps -l pinnace/agent={}-agent", site.id), &["a", "added"]);
    await_that("no orphan is left", || site.pinnace("orphans list").stderr.contains("there are no orphans"));
    await_names(&site.edge.in_namespace(&later), "configmap c", &["c"]);
}

#[test]
fn a_plain_copy_of_the_folder_is_noticed_even_once_it_has_counted_past_the_cluster() {
    let mut site = named_site("oslo");
    site.deploy("app", "", &config_map("a", "old"));
    site.upstream.process.kill();
    copy_folder(&site.path("data"), &site.path("copy"));
    site.upstream.restart("").unwrap();
    site.deploy("app", "", &config_map("a", "new"));
    let reached: u64 = site.revision().parse().unwrap();

    site.agent.kill();
    site.upstream.process.kill();
    copy_folder(&site.path("copy"), &site.path("data"));
    site.upstream.restart("").unwrap();
    while site.revision().parse::<u64>().unwrap() <= reached {
        site.admin.run(&format!("label --overwrite cluster oslo turn=r{}", site.revision())).unwrap();
    }
    site.restart_agent("--client-id oslo");
    await_cluster(&site, "oslo", "Restored", &["changes the version of app"]);
    await_field(&site.edge, "configmap a", "/data/key", "new");
    site.pinnace("approve clusters --all").ok().unwrap();
    await_field(&site.edge, "configmap a", "/data/key", "old");
    site.await_ready("app");
    site.restart_agent("--client-id oslo");
    site.deploy("app", "", &config_map("a", "newest"));
}

#[test]
fn a_cluster_that_missed_nothing_is_not_held_and_says_again_what_was_lost() {
    let mut site = named_site("oslo");
    site.deploy("app", "correctDrift: {enabled: false}", &config_map("a", "1"));
    let mut backup = site.upstream.command("backup --plain -").unwrap();
    std::fs::write(site.path("backup.zst"), backup.output().unwrap().stdout).unwrap();
    site.edge.run("delete configmap a").unwrap();
    site.await_status("app", "/display/state", "Modified");
    site.admin.run("create secret generic later").unwrap();

    // Into the folder of an upstream that is running, as with `kubectl exec -i`.
    let restore = |flags: &str| {
        let mut restore = site
            .upstream
            .command(&format!("restore - --data {} {flags}", site.path("data").display()))
            .unwrap();
        let output = restore.stdin(std::fs::File::open(site.path("backup.zst")).unwrap()).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_has(&restore(""), &["has a database already", "--force"]);
    assert_has(&restore("--force"), &["when it next starts"]);
    await_names(&site.admin, "secret later", &["later"]);
    site.upstream.restart("").unwrap();
    await_names(&site.admin, "secret later", &[]);
    assert_has(&site.upstream.process.log(), &["the old one is in data/replaced-"]);
    await_cluster(&site, "oslo", "Modified", &[]);
}

#[test]
fn a_removal_that_was_called_off_after_the_backup_is_not_carried_out_unasked() {
    let mut site = named_site("oslo");
    site.deploy("app", "", &config_map("a", "1"));
    site.agent.kill();
    site.admin.run("delete bundle app").unwrap();
    site.await_status("app", "/display/state", "Removing");
    let (file, data) = (site.path("backup.zst"), site.path("data"));
    site.pinnace(&format!("backup --plain {}", file.display())).ok().unwrap();
    site.publish("app", "", &config_map("a", "1"));
    site.pinnace(&format!("restore {} --force --data {}", file.display(), data.display())).ok().unwrap();
    site.upstream.restart("").unwrap();
    site.restart_agent("--client-id oslo");
    await_cluster(&site, "oslo", "Restored", &["which removes app"]);
    site.prove_repair("a");
}

#[test]
fn a_backup_that_is_damaged_newer_or_something_else_restores_nothing() {
    let hub = Hub::new("");
    hub.upstream
        .apply("app", &hub.directory(&[("a.yaml", &noise("a", 300_000))]), "--all-clusters")
        .unwrap()
        .ok()
        .unwrap();
    let sound = hub.upstream.command("backup --plain -").unwrap().output().unwrap().stdout;
    let text = String::from_utf8(zstd::decode_all(sound.as_slice()).unwrap()).unwrap();
    let edited = |from: &str, to: &str| zstd::encode_all(text.replacen(from, to, 1).as_bytes(), 1).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    for (bytes, cause) in [
        (sound[..sound.len() - 2].to_vec(), "damaged or cut short"),
        (flipped, "damaged"),
        (edited("\"table\":\"blobs\"", "\"table\":\"keys; DROP TABLE keys\""), "damaged"),
        (edited("\"database\":", "\"database\":9"), "run a newer pinnace"),
        (edited("\"pinnaceBackup\":1", "\"pinnaceBackup\":2"), "run a newer pinnace"),
        (std::fs::read(hub.path("data/pinnace.db")).unwrap(), "not a file that `pinnace backup` wrote"),
        (Vec::new(), "not a file that `pinnace backup` wrote"),
    ] {
        std::fs::write(hub.path("bad"), bytes).unwrap();
        let restore = hub.pinnace(&format!(
            "restore {} --data {}",
            hub.path("bad").display(),
            hub.path("new").display()
        ));
        assert_has(&refused(Ok(restore)), &[cause, "nothing has changed"]);
        assert_eq!(hub.path("new").read_dir().unwrap().count(), 0);
    }
}

/// An upstream in a mount namespace of its own, on a small tmpfs of which half is ballast.
struct SmallDisk {
    holder: Process,
    path: PathBuf,
}

impl SmallDisk {
    fn under(hub: &mut Hub) -> Self {
        hub.upstream.process.kill();
        std::fs::create_dir(hub.path("disk")).unwrap();
        let mut holder = system_command("unshare").unwrap();
        holder.args(["--map-root-user", "--mount", "sh", "-c"]).current_dir(hub.path(""));
        holder.arg("mount -t tmpfs -o size=8m tmpfs disk && cp -a data disk/; echo mounted; exec sleep 900");
        let mut holder = Process::start(&mut holder, &hub.path("holder.log")).unwrap();
        holder.await_log("mounted").unwrap();

        let path = Path::new(&format!("/proc/{}/cwd", holder.id())).join("disk");
        std::fs::write(path.join("ballast"), vec![0; 4 << 20]).unwrap();
        let disk = Self { holder, path };
        disk.restart(hub);
        disk
    }

    /// `kill -9`, then a new process.
    fn restart(&self, hub: &mut Hub) {
        hub.upstream.process.kill();
        let mut serve = system_command("nsenter").unwrap();
        serve.args([
            "--user",
            "--mount",
            "--preserve-credentials",
            "--wd",
            "--target",
            &self.holder.id().to_string(),
        ]);
        let arguments = format!(
            "serve --data disk/data --listen 127.0.0.1:{} --admin-listen 127.0.0.1:{} --collect-interval 5s",
            hub.upstream.agent_port, hub.upstream.admin_port
        );
        serve.arg(program("pinnace").unwrap()).args(arguments.split(' '));
        hub.upstream.process = Process::start(&mut serve, &hub.path("serve.log")).unwrap();
        hub.upstream.process.await_log("manage it with").unwrap();
    }
}

fn apply(hub: &Hub, name: &str) -> Output {
    let spec = json!({"targets": [{"clusterSelector": {}}], "resources": [{"name": "a.yaml", "content": noise(name, 400_000)}]});
    hub.admin.attempt("create -f -", &resource("Bundle", name, json!({}), spec)).unwrap()
}

/// Returns the names of the bundles that were taken.
fn fill_with_bundles(hub: &Hub) -> Vec<String> {
    let mut taken = Vec::new();
    let refusal = (10..60)
        .map(|number| format!("b{number}"))
        .find_map(|name| apply(hub, &name).ok().map(|_| taken.push(name)).err());
    assert_has(&refusal.unwrap().to_string(), &["disk is full", "nothing was changed"]);
    assert!(taken.len() > 2 && apply(hub, "also-refused").code == Some(1));
    taken
}

#[test]
fn deleting_bundles_makes_room_on_a_full_disk() {
    for is_filled_by_others in [false, true] {
        let mut hub = Hub::new("");
        hub.issue("ann", "--role viewer -A");
        let disk = SmallDisk::under(&mut hub);
        let taken = fill_with_bundles(&hub);
        if is_filled_by_others {
            assert!(std::fs::write(disk.path.join("logs"), vec![0; 8 << 20]).is_err());
            disk.restart(&mut hub);
        }

        for name in &taken {
            hub.admin.run(&format!("delete bundle {name}")).unwrap();
        }
        hub.ask("access revoke ann");
        await_names(&hub.admin, "contents", &[]);
        for name in ["one", "two", "three"] {
            apply(&hub, name).ok().unwrap();
        }
    }
}

#[test]
fn a_bundle_that_is_too_large_for_the_disk_leaves_room_for_others() {
    let mut hub = Hub::new("");
    let _disk = SmallDisk::under(&mut hub);
    hub.admin.run(&format!("create secret generic pages --from-literal a={}", "a".repeat(50_000))).unwrap();

    let large = hub.directory(&[("a.yaml", &noise("large", 9_000_000))]);
    assert_has(&refused(hub.upstream.apply("large", &large, "--all-clusters")), &["disk is full"]);
    apply(&hub, "small").ok().unwrap();
}

#[test]
fn a_full_disk_refuses_writes_clearly_and_loses_none_that_it_took() {
    let mut hub = Hub::new("");
    let caller = hub.caller("oslo", json!({}));
    let disk = SmallDisk::under(&mut hub);
    let mut taken = fill_with_bundles(&hub);

    // All that only reads goes on, also after a crash.
    disk.restart(&mut hub);
    await_names(&hub.admin, "bundles", &Vec::from_iter(taken.iter().map(String::as_str)));
    hub.pinnace(&format!("backup --plain {}", hub.path("backup.zst").display())).ok().unwrap();
    assert_has(&apply(&hub, "still-refused").stderr, &["disk is full"]);

    std::fs::remove_file(disk.path.join("ballast")).unwrap();
    apply(&hub, "last").ok().unwrap();
    taken.push("last".into());
    disk.restart(&mut hub);
    let desired = caller.await_bundles(&Vec::from_iter(taken.iter().map(String::as_str)));
    for order in desired["deployments"].as_array().unwrap() {
        let digest = order["content"].as_str().unwrap();
        let packed =
            caller.request(Method::GET, &format!("/v1/content/{digest}")).send().unwrap().bytes().unwrap();
        assert_eq!(pinnace_crds::Digest::of(zstd::decode_all(&packed[..]).unwrap()).to_string(), digest);
    }
}
