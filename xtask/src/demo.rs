//! The demo: the whole loop on this machine, step by step.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, channel};

use anyhow::{Context, Result, ensure};
use pinnace_tests::{ControlPlane, Kubectl, Process, Upstream, eventually, program, repository, start_agent};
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
        let mut upstream = Upstream::start(&self.folder.join("upstream"), "")?;

        self.step("Making a token, and starting an agent that enrols with it")?;
        let flags = format!("--namespace {AGENT_NAMESPACE} --label site=demo");
        let mut agent =
            start_agent(&upstream.token("demo", "")?, cluster, &flags, &self.folder.join("agent.log"))?;
        agent.await_log("connected to the upstream")?;
        indented(&upstream.kubectl.run("get clusters -L site")?);

        self.step("Deploying a bundle: pinnace apply hello examples/hello -l site=demo --wait")?;
        let cluster = cluster.in_namespace(NAMESPACE);
        indented(
            &upstream
                .apply("hello", &repository().join("examples/hello"), "-l site=demo --wait --timeout 2m")?
                .ok()?,
        );
        indented(&cluster.run("get configmap,service,cronjob -l pinnace/deployment=hello")?);

        self.damage(&cluster, &mut agent)?;
        self.step("The upstream's view")?;
        upstream.kubectl.run("wait --for=condition=Ready bundle/hello")?;
        indented(&upstream.kubectl.run("get bundles")?);

        self.carry_on(&upstream, &cluster)?;
        if !self.exits {
            println!("\nPress Ctrl-C to stop and clean up.");
            self.interrupts.recv()?;
        }
        agent.check_running().and(upstream.process.check_running())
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
        eventually(|| {
            let found = cluster.run(GREETING)?;
            ensure!(found == declared, "the greeting is still {found:?}");
            indented(&format!("greeting is {found:?} again"));
            Ok(())
        })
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
             kubectl get clusters,bundles\n\
             kubectl get bundledeployments -A -o yaml\n\
             kubectl --kubeconfig \"$EDGE\" -n {NAMESPACE} delete service hello    # it comes back\n\
             pinnace apply hello examples/hello --wait    # after you edit it\n\
             kubectl delete bundle hello\n\
             tail \"{}\"",
            folder("pinnace")?,
            folder("kubectl")?,
            upstream.kubectl.kubeconfig.display(),
            cluster.kubeconfig.display(),
            self.folder.join("agent.log").display(),
        ));
        Ok(())
    }
}
