//! Secrets are encrypted in the database and in backups, and revoked credentials stay revoked.

mod backups;
mod chart;
mod database;
mod revocation;

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::fixture::*;

/// Every secret value in these tests starts with it.
const HUSH: &str = "hush-hush";

/// Stores a Secret, a Cluster's values, and a bundle with files and values, which that Cluster gets and reports on.
fn store_secrets(hub: &Hub) -> Caller {
    hub.admin.run(&format!("create secret generic login --from-literal password={HUSH}-secret")).unwrap();
    let caller = hub.caller("oslo", json!({}));
    let values = json!({"spec": {"templateValues": {"pin": format!("{HUSH}-pin")}}});
    hub.admin.run(&format!("patch cluster oslo --type merge -p {values}")).unwrap();

    let options = format!("helm: {{values: {{password: {HUSH}-value, pin: '${{ .ClusterValues.pin }}'}}}}");
    let template = config_map("a", &format!("{HUSH}-file"));
    hub.send(
        "app",
        "--all-clusters",
        &[crate::charts::CHART, ("fleet.yaml", &options), ("templates/a.yaml", &template)],
    );

    let order = &caller.await_bundles(&["app"])["deployments"][0];
    caller.report(order, json!({"error": format!("it quotes {HUSH}-error")}));
    hub.await_message("app", &["it quotes"]);
    caller
}

#[track_caller]
fn assert_secrets_work(hub: &Hub, caller: &Caller) {
    let password = hub.admin.run("get secret login -o go-template={{.data.password|base64decode}}").unwrap();
    assert_eq!(password, format!("{HUSH}-secret"));

    let digest = caller.await_bundles(&["app"])["deployments"][0]["options"].take();
    let path = format!("/v1/content/{}", digest.as_str().unwrap());
    let packed = caller.request(reqwest::Method::GET, &path).send().unwrap().bytes().unwrap();
    let options = String::from_utf8(zstd::decode_all(&packed[..]).unwrap()).unwrap();
    assert_has(&options, &["-value", "-pin"]);
}

/// Whether the bytes have a secret as it is or in base64, a private key, or a zstd frame, which could have any.
fn shows_a_secret(bytes: &[u8]) -> bool {
    let base64 = BASE64_STANDARD.encode(HUSH);
    let signs = [HUSH.as_bytes(), base64.as_bytes(), b"PRIVATE KEY", &[0x28, 0xb5, 0x2f, 0xfd]];
    signs.iter().any(|sign| bytes.windows(sign.len()).any(|window| window == *sign))
}

/// Runs `pinnace` in the hub's folder, so that files go by their bare names.
fn pinnace_in(hub: &Hub, arguments: &str) -> Output {
    run(hub.upstream.command(arguments).unwrap().current_dir(hub.path("")), "").unwrap()
}

fn new_key(path: &Path) -> String {
    let key =
        run(system_command("openssl").unwrap().args(["rand", "-base64", "32"]), "").unwrap().ok().unwrap();
    std::fs::write(path, &key).unwrap();
    key
}

/// What `serve` says as it refuses to start.
#[track_caller]
fn refused_start(hub: &Hub, flags: &str) -> String {
    refused(Ok(pinnace_in(hub, &format!("serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 {flags}"))))
}
