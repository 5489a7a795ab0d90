//! A cluster of one node that runs real pods, inside a [`Sandbox`]. It has no registry, DNS or kube-proxy.

use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::sandbox::hierarchies;
use crate::{
    ControlPlane, Kubectl, Process, Sandbox, command, eventually, run, system_command, system_file,
    system_program,
};

/// The address of the Service `kubernetes`. The API server listens there itself.
const API: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
/// What kubelet insists on. It gets private files with these, so that it sets nothing for the whole machine.
const KERNEL_SETTINGS: &str = "vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000";

pub struct Node {
    pub kubectl: Kubectl,
    pub folder: PathBuf,
    processes: Vec<Process>,
    _plane: ControlPlane,
}

/// The words of a line are split at spaces.
fn script(folder: &Path, lines: &str) -> Result<()> {
    for line in lines.lines() {
        let mut words = line.split_whitespace();
        let Some(program) = words.next() else { continue };
        run(system_command(program)?.current_dir(folder).args(words), "")?
            .ok()
            .with_context(|| line.to_owned())?;
    }
    Ok(())
}

impl Node {
    pub const NAME: &str = "edge";
    /// Where pods reach the node.
    pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);
    /// It has a shell and the usual commands.
    pub const BUSYBOX: &str = "localhost/busybox:test";

    pub fn start() -> Result<Self> {
        let folder =
            Sandbox::folder().filter(|_| std::process::id() == 1).context("a node needs a sandbox")?;
        isolate(&folder)?;
        write_settings(&folder)?;
        let log = |name: &str| folder.join(format!("{name}.log"));
        let mut containerd = system_command("containerd")?;
        containerd.env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
        let containerd = Process::start(
            containerd.arg("--config").arg(folder.join("containerd.toml")),
            &log("containerd"),
        )?;
        let plane = ControlPlane::start_at(&folder.join("plane"), API, 443, ["", ""])?;
        let mut node = Self {
            kubectl: plane.kubectl.clone(),
            folder: folder.clone(),
            processes: vec![containerd],
            _plane: plane,
        };
        node.import(&pack_busybox(&folder, Self::BUSYBOX, &[])?)?;
        for (name, flags) in [
            ("kube-scheduler", "--secure-port 0 --leader-elect=false".to_owned()),
            (
                "kubelet",
                format!(
                    "--config kubelet.json --hostname-override {} --node-ip {}",
                    Self::NAME,
                    Self::ADDRESS
                ),
            ),
        ] {
            let mut program = command(name)?;
            program.current_dir(&folder).args(["--kubeconfig", "plane/kubeconfig"]).args(flags.split(' '));
            node.processes.push(Process::start(&mut program, &log(name))?);
        }
        eventually(|| {
            node.processes.iter_mut().try_for_each(Process::check_running)?;
            let found = node.kubectl.get(&format!("node {}", Self::NAME))?;
            ensure!(
                found["spec"]["taints"].is_null(),
                "the node is not ready: {:#}",
                found["status"]["conditions"]
            );
            Ok(())
        })?;
        Ok(node)
    }

    pub fn import(&self, archive: &Path) -> Result<()> {
        run(system_command("ctr")?.args(["--namespace", "k8s.io", "images", "import"]).arg(archive), "")?
            .ok()
            .map(drop)
    }

    /// An image that runs a shell script, whatever its arguments.
    pub fn add_image(&self, name: &str, script: &str) -> Result<()> {
        self.import(&pack_busybox(&self.folder, name, &["sh", "-c", script, "--"])?)
    }

    pub fn tag(&self, image: &str, name: &str) -> Result<()> {
        script(&self.folder, &format!("ctr --namespace k8s.io images tag {image} {name}"))
    }

    /// Does kube-proxy's part for one Service: what comes to this address goes to a ready endpoint.
    pub fn expose(&self, namespace: &str, service: &str, address: (Ipv4Addr, u16)) -> Result<()> {
        let (listener, kubectl) = (TcpListener::bind(address)?, self.kubectl.in_namespace(namespace));
        let slices = format!("endpointslices -l kubernetes.io/service-name={service}");
        let forward = move |client: TcpStream| {
            let found = kubectl.get(&slices)?;
            let slice = &found["items"][0];
            ensure!(slice["endpoints"][0]["conditions"]["ready"] == true);
            let host = slice["endpoints"][0]["addresses"][0].as_str().unwrap_or_default();
            let server = TcpStream::connect(format!("{host}:{}", slice["ports"][0]["port"]))?;
            for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
                std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
            Ok(())
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(forward(client))));
        Ok(())
    }
}

/// Gives the sandbox its own view of all that kubelet and containerd write to, and a network.
fn isolate(folder: &Path) -> Result<()> {
    let mut lines = String::from("mount -t sysfs sysfs /sys\nmount -t tmpfs tmpfs /sys/fs/cgroup\n");
    for hierarchy in hierarchies()? {
        let kind = match hierarchy.controllers.as_str() {
            "" => "cgroup2".into(),
            named if named.starts_with("name=") => format!("cgroup -o none,{named}"),
            controllers => format!("cgroup -o {controllers}"),
        };
        lines += &format!("mkdir {0}\nmount -t {kind} cgroup {0}\n", hierarchy.mount.display());
    }
    for part in ["vm", "kernel"] {
        lines += &format!("mount --bind -o ro /proc/sys/{part} /proc/sys/{part}\n");
    }
    for (path, value) in KERNEL_SETTINGS.split_whitespace().filter_map(|setting| setting.split_once('=')) {
        let file = path.replace('/', ".");
        std::fs::write(folder.join(&file), value)?;
        lines += &format!("mount --bind {file} /proc/sys/{path}\n");
    }
    lines += &format!(
        "mkdir cni lib log
         mount --bind lib /var/lib
         mount --bind log /var/log
         mount -t tmpfs tmpfs /run
         mount --make-rshared /
         ip link set lo up
         ip address add {API}/32 dev lo
         ip link add pods type bridge
         ip address add {}/24 dev pods
         ip link set pods up",
        Node::ADDRESS
    );
    script(folder, &lines)
}

fn write_settings(folder: &Path) -> Result<()> {
    let containerd = format!(
        "version = 2
         disabled_plugins = ['io.containerd.internal.v1.opt', 'io.containerd.snapshotter.v1.aufs']
         [plugins.'io.containerd.grpc.v1.cri']
         sandbox_image = '{}'
         disable_apparmor = true
         restrict_oom_score_adj = true
         cni.bin_dir = '{}'
         cni.conf_dir = '{}/cni'",
        Node::BUSYBOX,
        system_file("/usr/lib/cni")?.display(),
        folder.display()
    );
    let bridge = json!({"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}});
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "address": Node::ADDRESS, "resolvConf": "", "volumePluginDir": folder.join("flex"),
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"},
        "protectKernelDefaults": true, "makeIPTablesUtilChains": false, "failSwapOn": false, "oomScoreAdj": 0,
        // An image that is collected could not be pulled again.
        "imageGCHighThresholdPercent": 100, "evictionHard": {"memory.available": "50Mi"},
    });
    let files = [
        ("containerd.toml", containerd),
        (
            "cni/pods.conflist",
            json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}).to_string(),
        ),
        ("kubelet.json", kubelet.to_string()),
    ];
    Ok(files.iter().try_for_each(|(name, text)| std::fs::write(folder.join(name), text))?)
}

fn pack_busybox(folder: &Path, name: &str, entrypoint: &[&str]) -> Result<PathBuf> {
    let bin = folder.join("busybox/bin");
    let _ = std::fs::remove_dir_all(&bin);
    std::fs::create_dir_all(&bin)?;
    std::fs::copy(system_program("busybox")?, bin.join("busybox"))?;
    ["sh", "sleep", "echo"]
        .iter()
        .try_for_each(|name| std::os::unix::fs::symlink("busybox", bin.join(name)))?;
    script(folder, "tar -C busybox -cf layer.tar bin")?;
    let layer = run(system_command("sha256sum")?.arg(folder.join("layer.tar")), "")?.ok()?;
    let config = json!({
        "architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/bin"], "Entrypoint": entrypoint, "Cmd": ["sleep", "100000"]},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", layer.split(' ').next().unwrap_or_default())]},
    });
    std::fs::write(folder.join("config.json"), config.to_string())?;
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    std::fs::write(folder.join("manifest.json"), manifest.to_string())?;
    script(folder, "tar -cf busybox.tar manifest.json config.json layer.tar")
        .map(|()| folder.join("busybox.tar"))
}
