//! Measures what an idle cluster costs on the wire, by the interface counters of its network namespace.
//!
//! It runs in a namespace of its own, with the control plane and the agents. The upstream and nginx are in a
//! second one, and each agent has a veth pair to that for itself.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pinnace_tests::{
    ControlPlane, Kubectl, Process, command, eventually, program, run, start_agent, system_command,
};

/// Set inside the namespace.
const MARK: &str = "PINNACE_TRAFFIC";
const BUNDLES: usize = 20;
/// Polls of 55, 110 and 220 seconds lead to the longest.
const WARM_UP: Duration = Duration::from_secs(420);
const LONGEST_POLL: Duration = Duration::from_secs(298);
/// What each agent is measured for, the port that it calls, and its flags.
const CASES: [(&str, u16, &str); 4] = [
    ("direct", 8443, ""),
    ("direct, polls fixed at 55 s", 8443, "--poll-wait 55s"),
    ("nginx, set for long polls", 9001, ""),
    ("nginx, its defaults", 9002, ""),
];
const NGINX: &str = "daemon off; master_process off; user root; pid pid; events {}
http {
  access_log off; ssl_certificate tls.crt; ssl_certificate_key tls.key;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server { listen 9001 ssl http2; keepalive_time 24h; location / { proxy_pass https://127.0.0.1:8443; proxy_read_timeout 6m; } }
  server { listen 9002 ssl; location / { proxy_pass https://127.0.0.1:8443; } }
}";

pub fn is_inside() -> bool {
    std::env::var_os(MARK).is_some()
}

/// Runs this program again, as the first process of new namespaces. All in there ends with it.
pub fn enter() -> Result<()> {
    let mut unshare = system_command("unshare")?;
    unshare
        .args(["--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"])
        .arg(std::env::current_exe()?);
    ensure!(
        unshare.args(std::env::args_os().skip(1)).env(MARK, "1").status()?.success(),
        "the measurement failed"
    );
    Ok(())
}

fn finish(command: &mut Command, arguments: &str) -> Result<String> {
    run(command.args(arguments.split_whitespace()), "")?.ok().with_context(|| arguments.to_owned())
}

/// The upstream's end of a link. The link after the last case is the admin's.
fn address(link: usize) -> String {
    format!("192.0.2.{}", 4 * link + 1)
}

/// Bytes and packets, in both directions and with Ethernet's headers.
fn counters(link: usize) -> Result<[u64; 2]> {
    let table = std::fs::read_to_string("/proc/net/dev")?;
    let row =
        table.lines().find_map(|line| line.trim().strip_prefix(&format!("site{link}:")).map(String::from));
    let row: Vec<u64> = row.context("a link is gone")?.split_whitespace().flat_map(str::parse).collect();
    Ok([0, 1].map(|column| row.iter().skip(column).step_by(8).sum()))
}

struct Hub {
    holder: Process,
    folder: PathBuf,
}

impl Hub {
    fn start(folder: &Path) -> Result<Self> {
        let mut holder = system_command("unshare")?;
        holder.args(["--net", "sh", "-c", "echo apart; exec sleep infinity"]);
        let mut hub =
            Self { holder: Process::start(&mut holder, &folder.join("holder.log"))?, folder: folder.into() };
        hub.holder.await_log("apart")?;
        let (near, far) = (
            |line: &str| finish(&mut system_command("ip")?, line),
            |line: &str| finish(hub.command()?.arg("ip"), line),
        );
        near("link set lo up").and(far("link set lo up"))?;
        for link in 0..=CASES.len() {
            near(&format!("link add site{link} type veth peer name hub{link} netns {}", hub.holder.id()))?;
            for (name, host) in [("site", 2), ("hub", 1)] {
                let ip = |line: &str| if name == "site" { near(line) } else { far(line) };
                ip(&format!("address add 192.0.2.{}/30 dev {name}{link}", 4 * link + host))?;
                // Without an IPv6 address it seeks no router. A kernel without IPv6 refuses this.
                let _ = ip(&format!("link set {name}{link} addrgenmode none"));
                ip(&format!("link set {name}{link} up"))?;
            }
        }
        Ok(hub)
    }

    fn command(&self) -> Result<Command> {
        let mut command = system_command("nsenter")?;
        command.args(["--net", "--target", &self.holder.id().to_string()]).current_dir(&self.folder);
        Ok(command)
    }

    fn serve(&self) -> Result<[Process; 2]> {
        let addresses: Vec<_> = (0..CASES.len()).map(address).collect();
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt -subj /CN=hub";
        let extensions =
            format!("-addext subjectAltName=IP:{} -addext basicConstraints=CA:FALSE", addresses.join(",IP:"));
        finish(self.command()?.arg("openssl"), &format!("{request} {extensions}"))?;
        let flags = format!(
            "serve --data data --tls-ca tls.crt --url https://{}:8443 --admin-listen {}:8444 --tls-san {}",
            address(0),
            address(CASES.len()),
            addresses.join(",")
        );
        let mut upstream = Process::start(
            self.command()?.arg(program("pinnace")?).args(flags.split(' ')),
            &self.folder.join("serve.log"),
        )?;
        upstream.await_log("manage it with")?;
        std::fs::write(self.folder.join("nginx.conf"), NGINX)?;
        let mut nginx = self.command()?;
        nginx
            .arg(pinnace_tests::system_program("nginx")?)
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(&self.folder);
        Ok([upstream, Process::start(&mut nginx, &self.folder.join("nginx.log"))?])
    }
}

/// `polls` is the length of the measurement, in polls of the longest kind.
pub fn measure(polls: u32) -> Result<()> {
    let scratch = tempfile::TempDir::with_prefix("pinnace-traffic-")?;
    let folder = scratch.path();
    let hub = Hub::start(folder)?;
    let (_servers, plane) = (hub.serve()?, ControlPlane::start(&folder.join("plane"))?);
    let admin = Kubectl::new(&folder.join("data/admin.kubeconfig"), folder);
    let pinnace = |arguments: &str| {
        finish(command("pinnace")?.env("KUBECONFIG", &admin.kubeconfig).current_dir(folder), arguments)
    };

    let mut agents = Vec::new();
    for (link, (_, port, flags)) in CASES.into_iter().enumerate() {
        let (values, own) = (folder.join(format!("values{link}.yaml")), format!("-n site{link}"));
        let token = pinnace(&format!("token create enrol {own}"))?;
        std::fs::write(
            &values,
            token.replace(&format!("{}:8443", address(0)), &format!("{}:{port}", address(link))),
        )?;
        let flags = format!("--namespace agent{link} {flags}");
        agents.push(start_agent(&values, &plane.kubectl, &flags, &folder.join(format!("agent{link}.log")))?);
        eventually(|| admin.run(&format!("wait --for=condition=Ready clusters --all {own}")))?;
        for bundle in (0..BUNDLES).map(|number| folder.join(format!("bundles/b{number}"))) {
            let name = bundle.file_name().unwrap_or_default().display();
            std::fs::create_dir_all(&bundle)?;
            std::fs::write(bundle.join("fleet.yaml"), format!("defaultNamespace: site{link}"))?;
            std::fs::write(
                bundle.join("a.yaml"),
                format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"),
            )?;
        }
        pinnace(&format!("apply app bundles --all-clusters --wait {own}"))?;
    }

    let window = LONGEST_POLL * polls;
    eprintln!(
        "{BUNDLES} bundles are ready on each; this takes {} more minutes",
        (WARM_UP + window).as_secs() / 60
    );
    let read = || (0..CASES.len()).map(counters).collect::<Result<Vec<_>>>();
    std::thread::sleep(WARM_UP);
    let before = read()?;
    std::thread::sleep(window);
    let after = read()?;
    // An agent that has lost its upstream would cost little too.
    agents.iter_mut().try_for_each(Process::check_running)?;
    admin.run("wait --for=condition=Ready --timeout=1s clusters --all --all-namespaces")?;
    println!(
        "{:30} {:>8} {:>8} {:>10}",
        format!("Path, over {} s", window.as_secs()),
        "Bytes",
        "Packets",
        "kB a day"
    );
    for (((name, ..), before), after) in CASES.iter().zip(before).zip(after) {
        let (bytes, packets) = (after[0] - before[0], after[1] - before[1]);
        println!("{name:30} {bytes:>8} {packets:>8} {:>10}", bytes * 86_400 / window.as_secs() / 1000);
    }
    Ok(())
}
