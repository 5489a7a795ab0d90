//! Real git servers on loopback: git's own backend behind nginx for HTTPS, and sshd. Both want a login.

use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::fixture::*;
use crate::origin::{Origin, git};
use crate::relay::Pki;

pub const PASSWORD: &str = "p@ssw/rd%41";

/// With the certificate `own.crt` in its folder. `server` is the rest of that block.
pub fn nginx(folder: &Path, port: u16, log_format: &str, server: &str) -> Process {
    let temporary: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .concat();
    let settings = format!(
        "daemon off; master_process off; pid pid; events {{}}
         http {{ {temporary} log_format brief '{log_format}'; access_log access.log brief;
           server {{ listen 127.0.0.1:{port} ssl; ssl_certificate own.crt; ssl_certificate_key own.key; {server} }} }}"
    );
    write_files(folder, &[("nginx.conf", &settings)]);
    let mut command = system_command("nginx").unwrap();
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder);
    let mut nginx = Process::start(&mut command, &folder.join("log")).unwrap();
    await_port(&mut nginx, port);
    nginx
}

pub struct Forge {
    pub origin: Origin,
    /// Of the server. The repository is at `/fleet.git`.
    pub url: String,
    /// A clone to commit in.
    pub work: PathBuf,
    pki: Pki,
    _nginx: Process,
}

impl Forge {
    /// While the file `down-git` or `down-charts` is in its folder, that part answers 503.
    pub fn start() -> Self {
        let (origin, port) = (Origin::start(), free_port().unwrap());
        let (folder, url) = (origin.folder.path(), format!("https://127.0.0.1:{port}"));
        let pki = Pki::new(folder, "own", "127.0.0.1");
        write_files(folder, &[("users", &format!("clerk:{{PLAIN}}{PASSWORD}\n"))]);
        let part = |path: &str, flag: &str| {
            format!(
                "location {path} {{ if (-f {}/{flag}) {{ return 503; }} proxy_pass {}; }}",
                folder.display(),
                origin.url
            )
        };
        let server = format!(
            "auth_basic git; auth_basic_user_file users; {} {}",
            part("/", "down-git"),
            part("/charts/", "down-charts")
        );
        let nginx = nginx(folder, port, "$status $uri", &server);
        let forge = Self { url, work: folder.join("work"), pki, _nginx: nginx, origin };
        forge.add_repository("fleet", "work");
        forge
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.origin.folder.path().join(name)
    }

    /// Returns its clone, which pushes over HTTPS.
    pub fn add_repository(&self, name: &str, clone: &str) -> PathBuf {
        git(&self.path(""), &format!("init --bare --initial-branch main {name}.git"));
        git(&self.path(""), &format!("init --initial-branch main {clone}"));
        let login = BASE64_STANDARD.encode(format!("clerk:{PASSWORD}"));
        let settings = format!(
            "[remote \"origin\"]\nurl = {}/{name}.git\n[http]\nsslCAInfo = {}\nextraHeader = Authorization: Basic {login}\n",
            self.url,
            self.pki.ca.display()
        );
        let config = self.path(clone).join(".git/config");
        std::fs::write(&config, std::fs::read_to_string(&config).unwrap() + &settings).unwrap();
        self.path(clone)
    }

    /// Commits these files with whatever else has changed, and returns the commit.
    #[track_caller]
    pub fn push(&self, files: &[(&str, &str)]) -> String {
        push_from(&self.work, files)
    }

    pub fn ca(&self) -> String {
        self.pki.ca_text()
    }

    /// Makes the GitRepo `name` for all clusters, with a Secret for its login. `spec` is merged into its own.
    pub fn follow(&self, admin: &Kubectl, name: &str, spec: Value) {
        let login = format!("--from-literal username=clerk --from-literal password={PASSWORD}");
        let _ = admin.run(&format!("create secret generic login --type kubernetes.io/basic-auth {login}"));
        let mut whole = json!({
            "repo": format!("{}/fleet.git", self.url), "clientSecretName": "login", "caBundle": BASE64_STANDARD.encode(self.ca()),
            "pollingInterval": "1s", "targets": [{"clusterSelector": {}}],
        });
        whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        admin.apply(&resource("GitRepo", name, json!({}), whole)).unwrap();
    }

    /// Returns it with the repository's URL. The client's key is `key`, and the server's is in `known_hosts`.
    pub fn start_sshd(&self) -> (Process, String) {
        let (port, folder) = (free_port().unwrap(), self.path(""));
        for name in ["host", "key"] {
            let mut keygen = system_command("ssh-keygen").unwrap();
            run(keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(self.path(name)), "")
                .unwrap()
                .ok()
                .unwrap();
        }
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {0}/host\nAuthorizedKeysFile {0}/key.pub\nPidFile none\nStrictModes no\n\
             PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitRootLogin yes\nAcceptEnv GIT_PROTOCOL\n",
            folder.display()
        );
        let known = format!("[127.0.0.1]:{port} {}", std::fs::read_to_string(self.path("host.pub")).unwrap());
        write_files(&folder, &[("sshd_config", &settings), ("known_hosts", &known)]);
        // Only root's sshd wants it, and its service would have made it.
        let _ = std::fs::create_dir("/run/sshd");
        let mut command = Command::new(system_program("sshd").unwrap());
        let mut sshd = Process::start(
            command.args(["-D", "-e", "-f"]).arg(self.path("sshd_config")),
            &self.path("sshd.log"),
        )
        .unwrap();
        await_port(&mut sshd, port);
        let user = run(Command::new("id").arg("-un"), "").unwrap().ok().unwrap();
        (sshd, format!("ssh://{}@127.0.0.1:{port}{}", user.trim(), self.path("fleet.git").display()))
    }
}

#[track_caller]
pub fn push_from(clone: &Path, files: &[(&str, &str)]) -> String {
    write_files(clone, files);
    ["add --all", "commit --allow-empty -m change", "push --tags origin HEAD", "rev-parse HEAD"]
        .map(|step| git(clone, step))[3]
        .clone()
}

/// Waits until the GitRepo's status is about its newest spec, and its Ready message has all these parts.
#[track_caller]
pub fn await_repo(admin: &Kubectl, name: &str, reason: &str, parts: &[&str]) -> Value {
    let found = eventually(|| {
        let mut repo = admin.get(&format!("gitrepo {name}"))?;
        let (status, ready) = (&repo["status"], &repo["status"]["conditions"][0]);
        let text = |key: &str| ready[key].as_str().unwrap_or_default();
        let is_current = status["observedGeneration"] == repo["metadata"]["generation"]
            && status["gitJobStatus"] != "InProgress";
        ensure!(
            is_current && text("reason") == reason && parts.iter().all(|part| text("message").contains(part)),
            "{status:#}"
        );
        Ok(repo["status"].take())
    });
    found.unwrap()
}

#[track_caller]
pub fn await_commit(admin: &Kubectl, name: &str, commit: &str) -> Value {
    await_field(admin, &format!("gitrepo {name}"), "/status/commit", commit)["status"].take()
}
