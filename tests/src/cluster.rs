//! A throwaway Kubernetes control plane: etcd, kube-apiserver and kube-controller-manager.
//!
//! It has no nodes, so no pod runs unless a test writes its status.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use crate::{Kubectl, Process, command, eventually, free_port};

/// Its place among the processes.
const API_SERVER: usize = 1;

pub struct ControlPlane {
    pub kubectl: Kubectl,
    /// Dropped in this order, the API server's clients first.
    processes: Vec<Process>,
    folder: PathBuf,
    api_server_flags: String,
}

impl ControlPlane {
    /// The kubeconfig in `folder` of a second administrator, whose requests are all audited.
    pub fn agent_kubeconfig(folder: &Path) -> PathBuf {
        folder.join("agent.kubeconfig")
    }

    pub fn audit_log(folder: &Path) -> PathBuf {
        folder.join("audit.log")
    }

    pub fn kubectl_in(folder: &Path) -> Kubectl {
        Kubectl::new(&folder.join("kubeconfig"), folder)
    }

    /// All its files go into `folder`. It returns once the controllers run.
    pub fn start(folder: &Path) -> Result<Self> {
        Self::start_at(folder, Ipv4Addr::LOCALHOST, free_port()?, ["", ""])
    }

    /// The same for clients that watch without naming a version, as Fleet does. The API server must then know that its cache is
    /// fresh, and this etcd is too old to be asked.
    pub fn start_with_fresh_caches(folder: &Path) -> Result<Self> {
        let flags = ["--experimental-watch-progress-notify-interval 1s", "--feature-gates WatchList=false"];
        Self::start_at(folder, Ipv4Addr::LOCALHOST, free_port()?, flags)
    }

    pub(crate) fn start_at(
        folder: &Path,
        address: Ipv4Addr,
        port: u16,
        [etcd_flags, api_flags]: [&str; 2],
    ) -> Result<Self> {
        std::fs::create_dir_all(folder)?;
        let (client, peer) =
            (format!("http://127.0.0.1:{}", free_port()?), format!("http://127.0.0.1:{}", free_port()?));
        write_files(folder, address, port)?;
        let mut plane = Self {
            kubectl: Self::kubectl_in(folder),
            processes: Vec::new(),
            folder: folder.into(),
            api_server_flags: String::new(),
        };
        plane.launch(
            folder,
            "etcd",
            &format!(
                "--data-dir etcd --listen-client-urls {client} --advertise-client-urls {client} \
                 --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer} {etcd_flags}"
            ),
        )?;
        // An Endpoints object may not hold a loopback address, hence no reconciler.
        plane.api_server_flags = format!(
            "--etcd-servers {client} --bind-address {address} --advertise-address {address} --secure-port {port} \
                 --allow-privileged --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/16 \
                 --tls-cert-file server.crt --tls-private-key-file server.key --token-auth-file tokens.csv --authorization-mode RBAC \
                 --service-account-issuer https://kubernetes.default.svc --kubelet-preferred-address-types InternalIP \
                 --service-account-key-file accounts.pub --service-account-signing-key-file accounts.key \
                 --audit-policy-file audit-policy.json --audit-log-path audit.log --audit-log-maxsize 4000 {api_flags}"
        );
        plane.launch(folder, "kube-apiserver", &plane.api_server_flags.clone())?;
        plane.await_path("/readyz")?;
        plane.launch(
            folder,
            "kube-controller-manager",
            "--kubeconfig kubeconfig --secure-port 0 --leader-elect=false --service-account-private-key-file accounts.key \
             --root-ca-file ca.crt --flex-volume-plugin-dir flex --kube-api-qps 200 --kube-api-burst 400",
        )?;
        plane.await_path("/api/v1/namespaces/default/serviceaccounts/default")?;
        Ok(plane)
    }

    /// The API server and etcd.
    pub fn storage_processes(&self) -> Vec<u32> {
        self.processes.iter().skip(API_SERVER).map(Process::id).collect()
    }

    /// `kill -9`. It stays away until [`Self::start_api_server`].
    pub fn kill_api_server(&mut self) {
        self.processes.remove(API_SERVER);
    }

    pub fn start_api_server(&mut self) -> Result<()> {
        self.launch(&self.folder.clone(), "kube-apiserver", &self.api_server_flags.clone())?;
        self.processes.swap(0, API_SERVER);
        self.await_path("/readyz")
    }

    fn launch(&mut self, folder: &Path, name: &str, arguments: &str) -> Result<()> {
        let process = Process::start(
            command(name)?.current_dir(folder).args(arguments.split_whitespace()),
            &folder.join(format!("{name}.log")),
        )?;
        self.processes.insert(0, process);
        Ok(())
    }

    fn await_path(&mut self, path: &str) -> Result<()> {
        let answered = eventually(|| {
            self.processes.iter_mut().try_for_each(Process::check_running)?;
            self.kubectl.run(&format!("get --request-timeout 2s --raw {path}"))
        });
        answered.map(drop).context("the control plane did not come up")
    }
}

fn write_files(folder: &Path, address: Ipv4Addr, port: u16) -> Result<()> {
    // A CA and a separate leaf, since rustls refuses a CA's certificate as a server's own.
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Throwaway CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (ca, key) = (CertifiedIssuer::self_signed(params, KeyPair::generate()?)?, KeyPair::generate()?);
    let mut params = CertificateParams::new([address.to_string(), "localhost".into()])?;
    // Like a real cluster's, it is not valid yet for a clock that has fallen back.
    params.not_before = rcgen::date_time_ymd(2026, 12, 2);
    let certificate = params.signed_by(&key, &ca)?;

    let mut tokens = String::new();
    for (user, file) in
        [("admin", folder.join("kubeconfig")), ("agent", ControlPlane::agent_kubeconfig(folder))]
    {
        let token = uuid::Uuid::new_v4().to_string();
        tokens += &format!("{token},{user},{user},system:masters\n");
        let cluster = json!({"server": format!("https://{address}:{port}"), "certificate-authority-data": BASE64_STANDARD.encode(ca.pem())});
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "edge",
            "clusters": [{"name": "edge", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "edge", "context": {"cluster": "edge", "user": user}}],
        });
        std::fs::write(file, kubeconfig.to_string())?;
    }
    let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [{"level": "Metadata", "users": ["agent"]}]});
    let accounts = KeyPair::generate()?;
    let files = [
        ("ca.crt", ca.pem()),
        ("server.crt", certificate.pem()),
        ("server.key", key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
        ("tokens.csv", tokens),
        ("audit-policy.json", audit.to_string()),
    ];
    Ok(files.iter().try_for_each(|(name, text)| std::fs::write(folder.join(name), text))?)
}
