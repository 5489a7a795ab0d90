//! The demo: the whole loop on this machine, step by step.

mod crowd;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use anyhow::{Context, Result, ensure};
use pinnace_tests::{
    ControlPlane, Kubectl, Process, Upstream, eventually, program, repository, search_path, start_agent,
};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

/// Where `examples/hello` puts its objects.
const NAMESPACE: &str = "pinnace-hello";
const AGENT_NAMESPACE: &str = "pinnace-demo";
const GREETING: &str = "get configmap hello -o jsonpath={.data.greeting}";

pub fn run(exits: bool, kubeconfig: Option<PathBuf>) -> Result<()> {
    let interrupts = listen_for_interrupts()?;
    // It holds keys.
    let folder = tempfile::Builder::new()
        .prefix("pinnace-demo-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()?;
    let demo = Demo { folder: folder.path(), interrupts, exits };
    let outcome = match kubeconfig {
        Some(path) => demo
            .on_users_cluster(&Kubectl::new(&std::path::absolute(path)?, folder.path()).with_environment()),
        None => {
            demo.step("Starting etcd, kube-apiserver and kube-controller-manager on loopback")?;
            ControlPlane::start(&folder.path().join("cluster")).and_then(|plane| demo.show(&plane.kubectl))
        }
    };
    // Ctrl-C also reaches a kubectl that is running, which then fails.
    let was_interrupted = outcome.as_ref().is_err_and(|error| {
        error.is::<Interrupted>() || !error.is::<LeftBehind>() && demo.interrupts.try_recv().is_ok()
    });
    if outcome.is_ok() || was_interrupted {
        println!("\nEverything is stopped and removed.");
    }
    if was_interrupted && !exits { Ok(()) } else { outcome }
}

#[derive(Debug, thiserror::Error)]
#[error("the namespaces {NAMESPACE} and {AGENT_NAMESPACE} may still be on your cluster")]
struct LeftBehind;

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
struct Interrupted;

fn listen_for_interrupts() -> Result<Receiver<()>> {
    let (sender, receiver) = channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signal, sender) = (runtime.block_on(async { signal(kind) })?, sender.clone());
        runtime.spawn(async move { signal.recv().await.map(|()| sender.send(())) });
    }
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    Ok(receiver)
}

struct Demo<'a> {
    folder: &'a Path,
    interrupts: Receiver<()>,
    exits: bool,
}

fn indented(text: &str) {
    text.lines().for_each(|line| println!("    {line}"));
}

fn pinnace(upstream: &Upstream, arguments: &str) -> Result<String> {
    pinnace_tests::run(&mut upstream.command(arguments)?, "")?.ok()
}

fn await_greeting(cluster: &Kubectl, expected: &str) -> Result<()> {
    eventually(|| {
        let found = cluster.run(GREETING)?;
        ensure!(found == expected, "the greeting is still {found:?}");
        indented(&format!("the cluster's greeting is now {found:?}"));
        Ok(())
    })
}

impl Demo<'_> {
    fn step(&self, title: &str) -> Result<()> {
        ensure!(self.interrupts.try_recv().is_err(), Interrupted);
        println!("\n==> {title}");
        Ok(())
    }

    /// The demo works in two namespaces that it makes itself, and so may delete.
    fn on_users_cluster(&self, cluster: &Kubectl) -> Result<()> {
        self.step(&format!("Using the cluster in {}", cluster.kubeconfig.display()))?;
        let namespaces =
            format!("namespace {NAMESPACE} {AGENT_NAMESPACE} --ignore-not-found --request-timeout 20s");
        let existing =
            cluster.run(&format!("get {namespaces} -o name")).context("cannot use that cluster")?;
        ensure!(
            existing.is_empty(),
            "the demo would delete these at its end, so it needs them not to exist yet:\n{existing}"
        );
        let outcome = self.show(cluster);
        let removal = cluster.run(&format!("delete {namespaces} --timeout 60s")).context(LeftBehind);
        removal.and(outcome)
    }

    fn show(&self, cluster: &Kubectl) -> Result<()> {
        self.step("Starting the upstream: pinnace serve")?;
        let mut upstream = Upstream::start(&self.folder.join("upstream"), "--allow-local-repos")?;

        self.step("Making a token, and starting an agent that enrols with it")?;
        let flags = format!("--namespace {AGENT_NAMESPACE} --label site=demo,region=north");
        let mut agent =
            start_agent(&upstream.token("demo", "")?, cluster, &flags, &self.folder.join("agent.log"))?;
        agent.await_log("connected to the upstream")?;
        indented(&upstream.kubectl.run("get clusters -L site")?);

        let cluster = cluster.in_namespace(NAMESPACE);
        self.deploy(&upstream)?;
        indented(&cluster.run("get configmap,service,cronjob -l pinnace/deployment=hello")?);
        self.commit(&upstream, &cluster)?;

        self.damage(&cluster, &mut agent)?;
        self.step("The upstream's view")?;
        upstream.kubectl.run("wait --for=condition=Ready gitrepo/hello")?;
        indented(&upstream.kubectl.run("get gitrepos,bundles")?);

        self.step(&format!(
            "Adding {} simulated clusters, a bundle that fails on a few, and a rollout",
            crowd::SIZE
        ))?;
        let mut crowd = crowd::start(&upstream, self.folder)?;
        self.step("The fleet on one screen: pinnace status")?;
        indented(&pinnace(&upstream, "status")?);

        self.carry_on(&upstream, &cluster)?;
        self.step(
            "The web page, with a login. Its certificate is from the demo's own CA, so your browser will ask",
        )?;
        indented(&pinnace(&upstream, "page")?);
        if !self.exits {
            println!("\nPress Ctrl-C to stop and clean up.");
            self.interrupts.recv()?;
        }
        agent.check_running().and(crowd.check_running()).and(upstream.process.check_running())
    }

    fn clone_folder(&self) -> PathBuf {
        self.folder.join("hello")
    }

    /// It has the user's `PATH`, and none of their settings.
    fn git(&self, arguments: &str) -> Result<String> {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", search_path()?).current_dir(self.clone_folder());
        git.args(["-c", "user.name=demo", "-c", "user.email=demo@example.com"]).args(arguments.split(' '));
        pinnace_tests::run(&mut git, "")?.ok()
    }

    fn deploy(&self, upstream: &Upstream) -> Result<()> {
        self.step("Putting examples/hello in a git repository, and following that with a GitRepo")?;
        std::fs::create_dir(self.clone_folder())?;
        for file in repository().join("examples/hello").read_dir()? {
            let file = file?;
            std::fs::copy(file.path(), self.clone_folder().join(file.file_name()))?;
        }
        for step in ["init", "add .", "commit -m hello"] {
            self.git(step)?;
        }
        let spec = json!({"repo": self.clone_folder(), "pollingInterval": "1s", "targets": [{"clusterSelector": {"matchLabels": {"site": "demo"}}}]});
        let repo = json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": "GitRepo", "metadata": {"name": "hello"}, "spec": spec});
        upstream.kubectl.apply(&repo.to_string())?;
        upstream.kubectl.run("wait --for=condition=Ready --timeout 2m gitrepo/hello")?;
        indented(&upstream.kubectl.run("get gitrepos")?);
        Ok(())
    }

    fn commit(&self, upstream: &Upstream, cluster: &Kubectl) -> Result<()> {
        self.step("Committing another greeting")?;
        let (file, first) = (self.clone_folder().join("hello.yaml"), cluster.run(GREETING)?);
        std::fs::write(&file, std::fs::read_to_string(&file)?.replace(&first, "Hello from git"))?;
        self.git("commit --all -m greeting")?;
        await_greeting(cluster, "Hello from git")?;

        self.step("Thinking better of it: pinnace rollback hello")?;
        indented(&pinnace(upstream, "rollback hello")?);
        await_greeting(cluster, &first)?;

        self.step("Reverting the commit, which ends the rollback")?;
        indented(self.git("revert --no-edit HEAD")?.lines().next().unwrap_or_default());
        upstream.kubectl.run("wait --for=condition=Ready --timeout 2m gitrepo/hello").map(drop)
    }

    fn damage(&self, cluster: &Kubectl, agent: &mut Process) -> Result<()> {
        self.step("Damaging the ConfigMap by hand")?;
        let declared = cluster.run(GREETING)?;
        let damaged = cluster.run(
            r#"patch configmap hello -p {"data":{"greeting":"vandalised"}} -o jsonpath={.data.greeting}"#,
        )?;
        indented(&format!("greeting was {declared:?}, and is now {damaged:?}"));

        self.step("The agent repairs it")?;
        indented(&agent.await_log("repaired ConfigMap")?);
        await_greeting(cluster, &declared)
    }

    fn carry_on(&self, upstream: &Upstream, cluster: &Kubectl) -> Result<()> {
        self.step(if self.exits {
            "Without --exit, it would keep running for these commands"
        } else {
            "Carry on in another terminal"
        })?;
        let folder = |name: &str| program(name).map(|path| path.with_file_name("").display().to_string());
        indented(&format!(
            "export PATH=\"{}:{}:$PATH\"\n\
             export KUBECONFIG=\"{}\"    # the upstream\n\
             export EDGE=\"{}\"    # the cluster\n\n\
             pinnace status --watch\n\
             pinnace explain till\n\
             kubectl describe gitrepo hello\n\
             kubectl --kubeconfig \"$EDGE\" -n {NAMESPACE} delete service hello    # it comes back\n\
             cd \"{}\"    # edit hello.yaml there, and then:\n\
             pinnace diff hello; git commit --all\n\
             pinnace rollback hello --list\n\
             kubectl delete gitrepo hello\n\
             tail \"{}\"",
            folder("pinnace")?,
            folder("kubectl")?,
            upstream.kubectl.kubeconfig.display(),
            cluster.kubeconfig.display(),
            self.clone_folder().display(),
            self.folder.join("agent.log").display(),
        ));
        Ok(())
    }
}
