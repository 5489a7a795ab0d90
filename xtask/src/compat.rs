//! Upgrades a running installation from the released programs to this checkout's, and checks that nothing is lost.
//!
//! The upstream goes first and the agent follows, as in a real fleet. Stored formats also have golden files in the
//! ordinary tests. This needs a build of the release, so it is a command of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use pinnace_tests::{
    ControlPlane, Kubectl, Process, Upstream, eventually, profile_folder, repository, run, start_agent,
};
use serde_json::Value;

const RELEASE: &str = "db306e3";
const NAMESPACE: &str = "shop";

/// Its password and its hook change with every render, so a needless one shows.
const CHART: [(&str, &str); 4] = [
    ("Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}"),
    ("NOTES.md", "No render reads this."),
    (
        "templates/secret.yaml",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  password: '{{ randAlphaNum 16 }}'\n",
    ),
    (
        "templates/hook.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: hook\n  annotations: {helm.sh/hook: 'post-install,post-upgrade'}\n",
    ),
];

/// Builds the release's programs from git, and returns their folder.
pub fn build_release() -> Result<PathBuf> {
    let folder = profile_folder()?.with_file_name("compat");
    let source = folder.join(RELEASE);
    if !source.exists() {
        let archive = Command::new("git").current_dir(repository()).args(["archive", RELEASE]).output()?;
        ensure!(archive.status.success(), "this clone lacks the commit {RELEASE}");
        tar::Archive::new(archive.stdout.as_slice()).unpack(&source)?;
    }

    let mut build = crate::cargo("build -p pinnace -p pinnace-agent")?;
    crate::finish(build.current_dir(source).arg("--target-dir").arg(&folder))?;
    Ok(folder.join("debug"))
}

struct Trial {
    folder: PathBuf,
    upstream: Upstream,
    edge: Kubectl,
    bootstrap: PathBuf,
}

pub fn check(release: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let current = profile_folder()?;
    std::fs::create_dir(folder.join("bin"))?;
    pinnace_tests::use_programs(folder.join("bin"));
    install(folder, release, "pinnace")?;
    install(folder, release, "pinnace-agent")?;

    let _plane = ControlPlane::start(&folder.join("plane"))?;
    let upstream = Upstream::start(&folder.join("upstream"), "")?;
    let mut trial = Trial {
        bootstrap: upstream.token("first", "")?,
        edge: ControlPlane::kubectl_in(&folder.join("plane")).in_namespace(NAMESPACE),
        folder: folder.into(),
        upstream,
    };
    let mut agent = trial.start_agent()?;
    trial.deploy_all()?;
    trial.pinnace(&format!("backup {}", folder.join("backup").display()))?;
    let before = trial.state()?;
    println!("the release has deployed three bundles");

    install(folder, &current, "pinnace")?;
    trial.upstream.restart("")?;
    trial.prove_contact("1")?;
    ensure!(trial.state()? == before, "upgrading the upstream has changed objects or orders");
    println!("ok: the release's database opens, its agent follows the new upstream, and no object changed");

    let kustomization =
        [("a.yaml", config_map("late", "1")), ("kustomization.yml", "resources: [a.yaml]".into())];
    trial.apply("late", "", &kustomization)?;
    trial.await_output(&trial.upstream.kubectl, "get bundle late", "strict-render")?;
    ensure!(
        trial.edge.run("get configmap late").is_err(),
        "the old agent got a version that it cannot deploy"
    );
    println!("ok: a version that needs more than the release's agent waits, and says so");

    agent.kill();
    install(folder, &current, "pinnace-agent")?;
    let _agent = trial.start_agent()?;
    trial.await_output(&trial.edge, "get configmap late", "late")?;
    trial.prove_contact("2")?;
    ensure!(trial.state()? == before, "upgrading the agent has changed objects or orders");
    trial.edge.run("delete configmap plain")?;
    trial.await_output(&trial.edge, "get configmap plain", "plain")?;
    println!("ok: the release's agent state opens, no object changed, and drift is repaired");

    let restored = folder.join("restored");
    let paths = [folder.join("backup"), restored.join("data")];
    trial.pinnace(&format!("restore {} --data {}", paths[0].display(), paths[1].display()))?;
    let copy = Upstream::start(&restored, "")?;
    let bundles = copy.kubectl.run("get bundles -o jsonpath={..metadata.name}")?;
    ensure!(bundles == "db odd web", "the restored upstream has the bundles {bundles:?}");
    println!("ok: the release's backup restores");
    Ok(())
}

/// From now on this program is the one in `source`.
fn install(folder: &Path, source: &Path, program: &str) -> Result<()> {
    let link = folder.join("bin").join(program);
    let _ = std::fs::remove_file(&link);
    Ok(std::os::unix::fs::symlink(source.join(program).canonicalize().context(program.to_owned())?, link)?)
}

fn config_map(name: &str, value: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{key: '{value}'}}}}\n")
}

impl Trial {
    fn pinnace(&self, arguments: &str) -> Result<String> {
        run(&mut self.upstream.command(arguments)?, "")?.ok()
    }

    fn start_agent(&self) -> Result<Process> {
        let cluster = Kubectl::new(&ControlPlane::agent_kubeconfig(&self.folder.join("plane")), &self.folder);
        let mut agent =
            start_agent(&self.bootstrap, &cluster, "--label env=prod", &self.folder.join("agent.log"))?;
        agent.await_log("connected to the upstream")?;
        Ok(agent)
    }

    fn apply(&self, name: &str, options: &str, files: &[(&str, String)]) -> Result<()> {
        let directory = tempfile::tempdir_in(&self.folder)?;
        let fleet = ("fleet.yaml", format!("defaultNamespace: {NAMESPACE}\n{options}"));
        for (path, text) in files.iter().chain([&fleet]) {
            let path = directory.path().join(path);
            std::fs::create_dir_all(path.parent().context("a file has no folder")?)?;
            std::fs::write(path, text)?;
        }
        self.upstream.apply(name, directory.path(), "--all-clusters")?.ok().map(drop)
    }

    /// Each of these would come out otherwise if it were read or rendered anew.
    fn deploy_all(&self) -> Result<()> {
        self.apply("db", "", &CHART.map(|(name, text)| (name, text.to_owned())))?;

        let overlays = [
            ("plain.yaml", config_map("plain", "1")),
            ("overlays/prod/own.yaml", config_map("own", "prod")),
            ("overlays/lab/own.yaml", config_map("own", "lab")),
        ];
        let customization =
            "targetCustomizations: [{clusterSelector: {matchLabels: {env: prod}}, yaml: {overlays: [prod]}}]";
        self.apply("web", customization, &overlays)?;

        let odd = [
            ("listed.yaml", config_map("listed", "1")),
            ("unlisted.yaml", config_map("unlisted", "1").replace(" data:", " stray: 1, data:")),
            ("kustomization.yml", "resources: [listed.yaml]".into()),
        ];
        self.apply("odd", "", &odd)?;

        self.upstream.kubectl.run("wait --for=condition=Ready --timeout=120s bundles --all").map(drop)
    }

    /// Deploys a version of one more bundle, and waits until all are ready.
    fn prove_contact(&self, value: &str) -> Result<()> {
        self.apply("probe", "", &[("a.yaml", config_map("probe", value)), ("README.md", "unused".into())])?;
        self.await_output(&self.edge, "get configmap probe -o jsonpath={.data.key}", value)?;
        let wait = "wait --for=condition=Ready --timeout=120s bundle/db bundle/web bundle/odd bundle/probe";
        self.upstream.kubectl.run(wait).map(drop)
    }

    fn await_output(&self, kubectl: &Kubectl, arguments: &str, part: &str) -> Result<()> {
        eventually(|| {
            let output = kubectl.run(arguments)?;
            ensure!(output.contains(part), "{part:?} is not in {output}");
            Ok(())
        })
    }

    /// The first three bundles' objects and orders.
    fn state(&self) -> Result<Vec<Value>> {
        let objects =
            "secret/db configmap/hook configmap/plain configmap/own configmap/listed configmap/unlisted";
        let objects = self.edge.get(objects)?;
        let orders = self.upstream.kubectl.get(
            "bundledeployments -A -l fleet.cattle.io/bundle-name!=probe,fleet.cattle.io/bundle-name!=late",
        )?;

        let items = |list: &Value| list["items"].as_array().cloned().unwrap_or_default();
        let objects =
            items(&objects).into_iter().flat_map(|it| [it["metadata"]["uid"].clone(), it["data"].clone()]);
        let orders = items(&orders).into_iter().map(|it| it["spec"]["deploymentID"].clone());
        Ok(objects.chain(orders).collect())
    }
}
