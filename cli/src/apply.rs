//! `pinnace apply`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use http::Method;
use pinnace_bundle::{Built, Graph, Idle, Reader, Stake};
use pinnace_crds::{API_VERSION, Bundle, Kind, LabelSelector, TargetMatch, duration, labels, support};
use serde_json::{Value, json};

use crate::client::Connection;
use crate::retarget::keep_targets;
use crate::source::Fetching;
use crate::{wait, warn};

#[derive(clap::Args)]
#[command(
    after_help = "Without a target flag, bundles keep the targets that they have. The first ones then go to the ClusterGroup `default`."
)]
pub struct Arguments {
    /// The name of DIR's own bundle, and the start of nested bundles' names
    #[arg(value_parser = crate::parse_name)]
    name: String,
    /// The directory to read. Each directory below it with a fleet.yaml is a bundle of its own
    #[arg(default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    targets: Targets,
    /// Show progress until the bundles are ready on all their clusters, and fail if one cannot be
    #[arg(long)]
    wait: bool,
    /// How long to wait, or 0 for no end
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse, requires = "wait")]
    timeout: Duration,
    /// Write the Bundles as YAML to this file (- for standard output) and send nothing
    #[arg(long, short, value_name = "FILE", value_parser = parse_output, conflicts_with = "wait")]
    output: Option<PathBuf>,
    #[command(flatten)]
    fetching: Fetching,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Targets {
    /// Target every cluster in the namespace
    #[arg(long, conflicts_with_all = ["labels", "cluster_group"])]
    all_clusters: bool,
    /// Target the clusters with this label; if repeated, those with all of them
    #[arg(long = "selector", short = 'l', value_name = "KEY=VALUE", value_parser = labels::parse_pair, value_delimiter = ',')]
    labels: Vec<(String, String)>,
    /// Target the clusters of this ClusterGroup
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    cluster_group: Option<String>,
}

fn parse_output(text: &str) -> Result<PathBuf, String> {
    let is_format = ["json", "yaml", "text"].contains(&text);
    (!is_format)
        .then(|| text.into())
        .ok_or(format!("it takes a file; write - for standard output, or ./{text}"))
}

impl Targets {
    pub fn given(&self) -> Vec<TargetMatch> {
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

/// The bundles of a directory, each tried as far as that needs no cluster.
pub async fn read(
    name: &str,
    dir: &Path,
    targets: &Targets,
    fetching: Fetching,
) -> Result<(Vec<Built>, Vec<Idle>)> {
    let (own_name, own_dir) = (name.to_owned(), dir.to_owned());
    let read =
        move |reader: &mut Reader| Ok((reader.read_all(&own_name, &own_dir)?, reader.blueprints.take_idle()));
    let (mut bundles, idle) = fetching.read(targets.given(), read).await?;
    let (mut has_objects, mut graph, mut said) = (false, Graph::default(), HashSet::new());
    for built in &mut bundles {
        graph.add(&built.bundle.metadata.name, &built.bundle.spec, Stake::New);
        let mut warnings = Vec::new();
        let outcome = pinnace_bundle::inspect(built, &mut warnings);
        if !built.image_scans.is_empty() {
            warnings.push(format!(
                "{}: imageScans take a GitRepo to write to, and have no effect here",
                built.directory.display()
            ));
        }
        warnings.into_iter().filter(|warning| said.insert(warning.clone())).for_each(warn);
        has_objects |= outcome?;
        built.bundle.metadata.labels.insert(labels::APPLIED_AS.into(), name.into());
    }
    if let Some(why) =
        graph.check(&[]).refusal().or(idle.first().filter(|_| !has_objects).map(|idle| idle.why.clone()))
    {
        bail!("{why}");
    } else if bundles.is_empty() {
        bail!(
            "{} holds only blueprints; apply a directory whose fleet.yaml has them in its installations",
            dir.display()
        );
    } else if !has_objects {
        bail!(
            "{} holds no manifests (.yaml, .yml or .json), chart or kustomization; if that is on purpose, set \
             allowEmpty: true in its fleet.yaml",
            dir.display()
        );
    }
    Ok((bundles, idle))
}

/// A bundle that has lost an import's `from` would otherwise be removed.
pub fn refuse_idle<'a>(
    idle: &[Idle],
    owned: &[String],
    new: impl Iterator<Item = &'a Bundle> + Clone,
) -> Result<()> {
    for idle in idle {
        let dropped = owned.iter().filter(|name| new.clone().all(|bundle| bundle.metadata.name != **name));
        idle.objection(dropped).map_or(Ok(()), |why| Err(anyhow!(why)))?;
        warn(&idle.why);
    }
    Ok(())
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let Arguments { name, dir, targets, wait, timeout, output, fetching, connection } = arguments;
    let (mut bundles, idle) = read(&name, &dir, &targets, fetching).await?;
    if let Some(output) = output {
        idle.iter().for_each(|idle| warn(&idle.why));
        skip_empty(&mut bundles, &[]);
        return write(&bundles, connection.namespace.as_deref(), &output);
    }

    let client = connection.open().await?;
    let owned = client.bundles_labelled(labels::APPLIED_AS, &name).await?;
    refuse_idle(&idle, &owned, bundles.iter().map(|built| &built.bundle))?;
    skip_empty(&mut bundles, &owned);
    let has_kept = keep_targets(&client, &owned, &mut bundles).await?;
    let goes_to_default = |name: &str| {
        !has_kept
            && bundles.iter().any(|built| built.has_default_targets && built.bundle.metadata.name == name)
    };
    let request =
        json!({"bundles": bundles.iter().map(|built| as_object(&built.bundle)).collect::<Result<Vec<_>>>()?});
    let reply = client.write(Method::PUT, &client.own_route(&format!("applied/{name}")), &request).await?;
    reply["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str).for_each(warn);

    let mut goals = Vec::new();
    let mut dropped = Vec::new();
    for entry in reply["bundles"].as_array().into_iter().flatten() {
        let [name, outcome] = ["name", "outcome"].map(|key| entry[key].as_str().unwrap_or_default());
        let Some(generation) = entry["generation"].as_i64() else {
            match wait::until_gone(&client, name).await? {
                None => crate::print(&format!("bundle {name} {outcome}"))?,
                Some(why) => {
                    warn(format!("bundle {name} is not deleted yet: {why}"));
                    dropped.push(name);
                }
            }
            continue;
        };
        let goal = wait::Goal { name: name.into(), generation };
        let status = wait::until_placed(&client, &goal).await?;
        let count = status.summary.as_ref().map_or(0, |summary| summary.counts.desired_ready);
        crate::print(&format!(
            "bundle {name} {outcome}: it targets {}",
            pinnace_terminal::count(count, "cluster")
        ))?;
        if let Some(remark) = wait::remark(&status) {
            warn(format!("bundle {name}: {remark}"));
        } else if count == 0 {
            let advice = match goes_to_default(name) {
                true => {
                    "without a target flag it goes to the ClusterGroup `default`; try --all-clusters or -l KEY=VALUE"
                }
                false => {
                    "`kubectl get clusters,clustergroups --show-labels` shows what there is, and a cluster that matches later gets it then"
                }
            };
            warn(format!("bundle {name} targets no cluster in namespace {}: {advice}", client.namespace));
        }
        goals.push((count, goal));
    }
    // Some of a repository's bundles may well be for clusters that are not there yet.
    if goals.iter().any(|(count, _)| *count > 0) {
        goals.retain(|(count, _)| *count > 0);
    }
    let start = Instant::now();
    for (_, goal) in goals.iter().filter(|_| wait) {
        wait::until_ready(&client, goal, start, timeout).await?;
    }
    for name in dropped.into_iter().filter(|_| wait) {
        wait::refuse_waiting_removal(&client, name).await?;
    }
    Ok(())
}

/// One that exists is sent empty, since leaving it out would remove it.
pub fn is_worth_sending(bundle: &Bundle, owned: &[String]) -> bool {
    pinnace_bundle::is_worth_making(bundle) || owned.contains(&bundle.metadata.name)
}

pub fn skip_empty(bundles: &mut Vec<Built>, owned: &[String]) {
    bundles.retain(|Built { bundle, directory, .. }| {
        let is_kept = is_worth_sending(bundle, owned);
        if !is_kept && !bundle.metadata.annotations.contains_key(labels::INSTALLS) {
            warn(format!("{}: it has no files, so it makes no bundle", directory.display()));
        }
        is_kept
    });
}

fn write(bundles: &[Built], namespace: Option<&str>, output: &Path) -> Result<()> {
    let mut documents = Vec::new();
    for built in bundles {
        let mut bundle = as_object(&built.bundle)?;
        let name = &built.bundle.metadata.name;
        support::warnings(Kind::Bundle, &bundle)
            .into_iter()
            .for_each(|warning| warn(format!("bundle {name}: {warning}")));
        if let Some(namespace) = namespace {
            bundle["metadata"]["namespace"] = namespace.into();
        }
        documents.push(pinnace_yaml::write(&bundle));
    }
    match output == Path::new("-") {
        true => crate::print(&documents.join("---\n")),
        false => std::fs::write(output, documents.join("---\n"))
            .with_context(|| format!("cannot write {}", output.display())),
    }
}

fn as_object(bundle: &Bundle) -> Result<Value> {
    let mut value = serde_json::to_value(bundle)?;
    (value["apiVersion"], value["kind"]) = (API_VERSION.into(), Kind::Bundle.name().into());
    Ok(value)
}
