//! `pinnace apply`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::Method;
use pinnace_bundle::Built;
use pinnace_crds::{API_VERSION, Bundle, Kind, LabelSelector, TargetMatch, duration, labels, support};
use serde_json::{Value, json};

use crate::client::{Client, Connection};
use crate::wait;

#[derive(clap::Args)]
#[command(
    after_help = "Without a target flag, the bundle keeps the targets that it has. A new one then goes to the ClusterGroup `default`."
)]
pub struct Arguments {
    /// The Bundle's name, unless fleet.yaml sets one
    #[arg(value_parser = crate::parse_name)]
    name: String,
    /// The directory with the manifests, and perhaps a fleet.yaml
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Target every cluster in the namespace
    #[arg(long, conflicts_with_all = ["labels", "cluster_group"])]
    all_clusters: bool,
    /// Target the clusters with this label; if repeated, those with all of them
    #[arg(long = "selector", short = 'l', value_name = "KEY=VALUE", value_parser = labels::parse_pair, value_delimiter = ',')]
    labels: Vec<(String, String)>,
    /// Target the clusters of this ClusterGroup
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    cluster_group: Option<String>,
    /// Show progress until the bundle is ready on all its clusters, and fail if it cannot be
    #[arg(long)]
    wait: bool,
    /// How long to wait, or 0 for no end
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse, requires = "wait")]
    timeout: Duration,
    /// Write the Bundle as YAML to this file (- for standard output) and send nothing
    #[arg(long, short, value_name = "FILE", conflicts_with = "wait")]
    output: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

impl Arguments {
    fn targets(&self) -> Vec<TargetMatch> {
        let selector =
            LabelSelector { match_labels: self.labels.iter().cloned().collect(), ..LabelSelector::default() };
        let target = TargetMatch {
            cluster_selector: (self.all_clusters || !self.labels.is_empty()).then_some(selector),
            cluster_group: self.cluster_group.clone().unwrap_or_default(),
            ..TargetMatch::default()
        };
        Vec::from_iter((target != TargetMatch::default()).then_some(target))
    }
}

fn warn(message: impl std::fmt::Display) {
    eprintln!("warning: {message}");
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let targets = arguments.targets();
    let Arguments { name, dir, wait, timeout, output, connection, .. } = arguments;
    let Built { mut bundle, warnings, has_default_targets } = pinnace_bundle::read(&name, &dir, &targets)?;
    warnings.into_iter().for_each(warn);
    check_manifests(&bundle, &dir)?;
    bundle.metadata.labels.insert(labels::APPLIED_AS.into(), name.clone());
    if let Some(output) = output {
        let mut bundle = as_object(&bundle)?;
        support::warnings(Kind::Bundle, &bundle).into_iter().for_each(warn);
        if let Some(namespace) = connection.namespace {
            bundle["metadata"]["namespace"] = namespace.into();
        }
        let text = pinnace_yaml::write(&bundle);
        return if output == Path::new("-") {
            crate::print(&text)
        } else {
            std::fs::write(&output, text).with_context(|| format!("cannot write {}", output.display()))
        };
    }

    let client = connection.open().await?;
    let goes_to_default = has_default_targets && !keep_targets(&client, &name, &mut bundle).await?;
    let request = json!({"bundles": [as_object(&bundle)?]});
    let reply = client
        .write(Method::PUT, &format!("/pinnace/v1/namespaces/{}/applied/{name}", client.namespace), &request)
        .await?;
    reply["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str).for_each(warn);

    let mut goals = Vec::new();
    for entry in reply["bundles"].as_array().into_iter().flatten() {
        let [name, outcome] = ["name", "outcome"].map(|key| entry[key].as_str().unwrap_or_default());
        let Some(generation) = entry["generation"].as_i64() else {
            crate::print(&format!("bundle {name} {outcome}"))?;
            continue;
        };
        let goal = wait::Goal { name: name.into(), generation };
        let count = wait::until_placed(&client, &goal).await?;
        crate::print(&format!(
            "bundle {name} {outcome}: it targets {count} cluster{}",
            if count == 1 { "" } else { "s" }
        ))?;
        if count == 0 {
            let advice = match goes_to_default {
                true => {
                    "without a target flag it goes to the ClusterGroup `default`; try --all-clusters or -l KEY=VALUE"
                }
                false => {
                    "`kubectl get clusters,clustergroups --show-labels` shows what there is, and a cluster that matches later gets it then"
                }
            };
            warn(format!("bundle {name} targets no cluster in namespace {}: {advice}", client.namespace));
        }
        goals.push(goal);
    }
    for goal in goals.iter().filter(|_| wait) {
        wait::until_ready(&client, goal, timeout).await?;
    }
    Ok(())
}

/// Gives the bundle the targets that it has on the upstream now, since forgetting a flag must not take
/// it off its clusters. Returns whether those are any but the default.
async fn keep_targets(client: &Client, owner: &str, bundle: &mut Bundle) -> Result<bool> {
    // A bundle that is being renamed has its targets under the old name.
    let owned = client.list_metadata(Kind::Bundle, labels::APPLIED_AS, owner).await?;
    let name = owned.first().and_then(|metadata| metadata["name"].as_str()).unwrap_or(&bundle.metadata.name);
    let Some(current) = client.bundle_without_files(name).await? else { return Ok(false) };
    let targets = pinnace_bundle::given_targets(&current.spec).filter(|targets| !targets.is_empty());
    let targets = targets.with_context(|| format!("the targets of bundle {name} were set by hand, and this would replace them; give --all-clusters, -l or --cluster-group"))?;
    if Some(&targets) == pinnace_bundle::given_targets(&bundle.spec).as_ref() {
        return Ok(false);
    }
    eprintln!("no target flag was given, so the earlier targets stay: {}", serde_json::to_string(&targets)?);
    pinnace_bundle::retarget(&mut bundle.spec, targets);
    Ok(true)
}

fn as_object(bundle: &Bundle) -> Result<Value> {
    let mut value = serde_json::to_value(bundle)?;
    (value["apiVersion"], value["kind"]) = (API_VERSION.into(), Kind::Bundle.name().into());
    Ok(value)
}

/// Runs the agent's own renderer, so that a mistake shows here and not on a thousand clusters.
fn check_manifests(bundle: &Bundle, directory: &Path) -> Result<()> {
    let in_directory =
        |message: &str| format!("{}/{message}", directory.display().to_string().trim_end_matches('/'));
    match pinnace_render::render(&bundle.spec.resources, &bundle.spec.options) {
        Ok(render) => {
            render.warnings.iter().map(|warning| in_directory(warning)).for_each(warn);
            if render.objects.is_empty() && bundle.spec.options.allow_empty != Some(true) {
                bail!(
                    "{} holds no manifests (.yaml, .yml or .json) of its own; if that is on purpose, set \
                     allowEmpty: true in its fleet.yaml",
                    directory.display()
                );
            }
        }
        Err(pinnace_render::Error::Invalid(message)) => bail!("{}", in_directory(&message)),
        Err(error @ pinnace_render::Error::Unsupported(_)) => {
            warn(format!("{error}, so agents will report this bundle as ErrApplied"))
        }
    }
    Ok(())
}
