//! The same agents and bundles against `pinnace-baseline`.

use std::path::Path;

use anyhow::{Result, ensure};
use pinnace_tests::{Process, command, free_port};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::crowd::Crowd;
use super::workload::{self, BUNDLES};
use super::{Bench, admin, median, timed, until, usage};

pub struct Figures {
    pub mebibytes: f64,
    pub change: f64,
    pub reconnect: f64,
}

/// `version` is that of the first bundle.
fn write_bundles(folder: &Path, version: usize) -> Result<()> {
    let bundle = |bundle: usize| {
        let version = if bundle == 0 { version } else { 0 };
        let content = json!({"resources": workload::resources(bundle, version)}).to_string();
        let options = json!({"correctDrift": {"enabled": true}}).to_string();
        json!({"name": workload::name(bundle), "generation": version + 1, "content": content, "options": options})
    };
    Ok(std::fs::write(folder.join("bundles.json"), (0..BUNDLES).map(bundle).collect::<Value>().to_string())?)
}

/// Of the upstream's kind. Returns the CA.
fn write_certificate(folder: &Path) -> Result<String> {
    let new_key = || KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256);
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Throwaway CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (ca, key) = (CertifiedIssuer::self_signed(params, new_key()?)?, new_key()?);
    std::fs::write(
        folder.join("tls.crt"),
        CertificateParams::new(["127.0.0.1".into()])?.signed_by(&key, &ca)?.pem(),
    )?;
    std::fs::write(folder.join("tls.key"), key.serialize_pem())?;
    Ok(ca.pem())
}

pub fn measure(bench: &Bench, agents: u32) -> Result<Figures> {
    let scratch = tempfile::TempDir::with_prefix("pinnace-bench-")?;
    let (folder, address) = (scratch.path(), format!("127.0.0.1:{}", free_port()?));
    let (ca, url) = (write_certificate(folder)?, format!("https://{address}"));
    let values = json!({"apiServerURL": url, "apiServerCA": ca, "token": "t".repeat(64), "clusterNamespace": "fleet-default"});
    std::fs::write(folder.join("values.yaml"), values.to_string())?;
    write_bundles(folder, 0)?;
    let start = || {
        let mut server = Process::start(
            command("pinnace-baseline")?.current_dir(folder).arg(&address),
            &folder.join("server.log"),
        )?;
        server.await_log("listening").map(|_| server)
    };
    let (mut server, http) = (start()?, admin::client(ca.as_bytes())?);
    let await_ready = |bundle: usize| {
        until(|| {
            let ready: u32 =
                http.get(format!("{url}/ready/{}", workload::name(bundle))).send()?.text()?.parse()?;
            ensure!(ready >= agents, "the baseline counts {ready} of {agents} as ready");
            Ok(())
        })
    };
    let mut crowd = Crowd::new(&folder.join("values.yaml"), "");
    crowd.grow_to(agents)?;
    (0..BUNDLES).try_for_each(await_ready)?;
    let all = [crowd.processes(), vec![server.id()]].concat();
    let change = median(bench.rounds(), |round| {
        usage::await_calm(&all)?;
        write_bundles(folder, round + 1)?;
        timed(|| {
            http.post(format!("{url}/reload")).send()?.error_for_status()?;
            await_ready(0)
        })
    })?;
    std::thread::sleep(bench.idle(super::single::SETTLE).min(super::single::SETTLE));
    let mebibytes = usage::resident(server.id())?;
    let reconnect = crowd.reconnect(|| {
        server.kill();
        start().map(|new| server = new)
    })?;
    Ok(Figures { mebibytes, change, reconnect })
}
