//! Runs `helm template`.

use std::ffi::OsString;
use std::time::Duration;

use pinnace_crds::DeploymentOptions;
use pinnace_yaml::Budget;
use serde_json::Value;

use crate::scratch::Scratch;
use crate::tool::Tool;
use crate::{DEFAULT_TIMEOUT, Error, Render, Tree, hooks, manifests};

/// What a chart is told of its release and its cluster.
#[derive(Clone)]
pub struct Release {
    pub bundle: String,
    /// Counts the renders that were deployed, from 1.
    pub revision: u64,
    pub is_upgrade: bool,
    /// None leaves `lookup` empty.
    pub access: Option<Access>,
    /// These two are the capabilities wherever the cluster is not asked.
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    pub timeout: Duration,
}

/// How Helm reaches the cluster.
#[derive(Clone, Default)]
pub struct Access {
    /// All of its environment that is not Helm's own.
    pub environment: Vec<(&'static str, OsString)>,
    /// For a pod, which has no such file.
    pub kubeconfig: Option<String>,
    /// The user to impersonate.
    pub user: Option<String>,
}

impl Release {
    /// A first install, on no particular cluster.
    pub fn offline(bundle: &str) -> Self {
        Self {
            bundle: bundle.into(),
            revision: 1,
            is_upgrade: false,
            access: None,
            kube_version: None,
            api_versions: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
        }
    }
}

pub(crate) fn crds(
    scratch: &Scratch,
    chart: &Tree,
    options: &DeploymentOptions,
    release: &Release,
    budget: &mut Budget,
    render: &mut Render,
) -> Result<(), Error> {
    let mut tool = command(scratch, options, release, None)?;
    tool.command.args(["--include-crds", "--skip-schema-validation"]);
    run(scratch, tool, chart, options, budget, render)
}

pub(crate) fn template(
    scratch: &Scratch,
    mut chart: Tree,
    options: &DeploymentOptions,
    release: &Release,
    budget: &mut Budget,
    render: &mut Render,
) -> Result<(), Error> {
    // No flag sets the revision. But all templates share `.Release`, and the deepest file runs first.
    if release.revision > 1 {
        let depth = chart.keys().map(|name| name.matches('/').count()).max().unwrap_or(0);
        let setter = format!(r#"{{{{- $_ := set .Release "Revision" {} -}}}}"#, release.revision);
        chart.insert(format!("templates/{}revision.yaml", "pinnace/".repeat(depth + 1)), setter.into());
    }
    let mut tool = command(scratch, options, release, release.access.as_ref())?;
    let flags = [
        ("--is-upgrade", release.is_upgrade),
        ("--enable-dns", options.helm.disable_dns != Some(true)),
        ("--skip-schema-validation", options.helm.skip_schema_validation == Some(true)),
    ];
    tool.command.args(flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag));
    run(scratch, tool, &chart, options, budget, render)
}

fn command(
    scratch: &Scratch,
    options: &DeploymentOptions,
    release: &Release,
    access: Option<&Access>,
) -> Result<Tool, Error> {
    let mut tool = scratch.tool("helm")?;
    let command = &mut tool.command;
    command.args([
        "template",
        &options.release_name(&release.bundle),
        "./chart",
        "--values=-",
        "--skip-tests",
    ]);
    command.arg(format!("--namespace={}", options.release_namespace()));
    // A credential plugin may need the real HOME, where Helm would find plugins and a stale list of APIs.
    for name in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"] {
        command.env(name, scratch.path("home"));
    }
    let Some(access) = access else {
        command.args(release.kube_version.iter().map(|version| format!("--kube-version={version}")));
        command.args(release.api_versions.iter().map(|version| format!("--api-versions={version}")));
        return Ok(tool);
    };
    // Ownership and unknown fields are the agent's to judge.
    command.args(["--dry-run=server", "--take-ownership", "--disable-openapi-validation"]);
    command.envs(access.environment.iter().cloned());
    command.args(access.user.iter().map(|user| format!("--kube-as-user={user}")));
    if let Some(kubeconfig) = &access.kubeconfig {
        scratch.write("home", "kubeconfig", kubeconfig.as_bytes())?;
        command.env("KUBECONFIG", scratch.path("home/kubeconfig"));
    }
    Ok(tool)
}

fn run(
    scratch: &Scratch,
    tool: Tool,
    chart: &Tree,
    options: &DeploymentOptions,
    budget: &mut Budget,
    render: &mut Render,
) -> Result<(), Error> {
    scratch.write_all("chart", chart)?;
    let values = pinnace_yaml::write(&Value::Object(options.helm.values.0.clone()));
    let output = scratch.run(tool, values.as_bytes(), "chart")?;
    // Its other lines can quote values.
    for (_, events) in
        output.log.lines().filter_map(|line| line.split_once(r#""skipping unknown hooks" hookTypes="#))
    {
        for event in events.trim_matches('"').split(',') {
            hooks::refuse_slip("templates", &event.trim().to_lowercase()).map_err(Error::Invalid)?;
        }
        render.warnings.push(format!("templates: an object is skipped, since Helm has no hook {events}"));
    }
    let output = String::from_utf8_lossy(&output.bytes);
    // The separator takes the line break before it, which may belong to a block of text.
    let output = output.strip_suffix('\n').unwrap_or(&output);
    for part in output.trim_start().trim_start_matches("---\n# Source: ").split("\n---\n# Source: ") {
        let (source, text) = part.split_once('\n').unwrap_or_default();
        manifests::read_output_within(source, format!("{text}\n").as_bytes(), budget, render)?;
    }
    Ok(())
}
