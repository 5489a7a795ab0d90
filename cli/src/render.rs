//! `pinnace render`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pinnace_bundle::{Candidate, Choice, ClusterFacts, Recipe};
use pinnace_crds::{
    Bundle, BundleSpec, Cluster, DEFAULT_NAMESPACE, DeploymentOptions, Kind, LabelSelector, StringMap,
    TargetMatch, duration, labels, names, support,
};
use pinnace_render::{Release, Renderer, Role};

use crate::source::{self, Fetching};
use crate::warn;

#[derive(clap::Args)]
#[command(
    after_help = "It needs no upstream and no cluster, so `lookup` finds nothing and valuesFrom is not read."
)]
pub struct Arguments {
    /// The bundle's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Read a Bundle resource instead (- for standard input), such as `pinnace apply -o` or Fleet's CLI writes
    #[arg(long, value_name = "FILE", conflicts_with = "dir")]
    bundle_file: Option<PathBuf>,
    /// The bundle's name, which is a chart's release name [default: the directory's]
    #[arg(long, value_parser = |name: &str| names::check_bundle(name).map(|()| name.to_owned()))]
    name: Option<String>,
    /// Also print Helm's hooks, which an agent runs at their events and does not keep applied
    #[arg(long)]
    hooks: bool,
    /// Values that stand in for what valuesFrom would find; may be repeated
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// How long Helm and Kustomize may take
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration::parse)]
    render_timeout: Duration,
    #[command(flatten)]
    fetching: Fetching,
    #[command(flatten)]
    cluster: ClusterArguments,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The cluster")]
struct ClusterArguments {
    /// One of its labels; may be repeated
    #[arg(long = "label", short = 'l', value_name = "KEY=VALUE", value_parser = labels::parse_pair, value_delimiter = ',')]
    labels: Vec<(String, String)>,
    /// Its name [default: cluster]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// Its Cluster resource (- for standard input), with labels, annotations and templateValues
    #[arg(long, value_name = "FILE")]
    cluster_file: Option<PathBuf>,
    /// A ClusterGroup that it is in; may be repeated
    #[arg(long, value_name = "NAME")]
    cluster_group: Vec<String>,
    /// Its Kubernetes version, for charts [default: Helm's]
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// A further API that it serves, for charts, such as monitoring.coreos.com/v1; may be repeated
    #[arg(long, value_name = "API")]
    api_versions: Vec<String>,
    /// It has an earlier version already, so charts render an upgrade
    #[arg(long)]
    upgrade: bool,
}

impl ClusterArguments {
    fn cluster(&self) -> Result<Cluster> {
        let mut cluster = Cluster::default();
        if let Some(path) = &self.cluster_file {
            let mut found = source::resources(path, Kind::Cluster)?;
            ensure!(found.len() == 1, "{} holds {} Clusters; give it one", path.display(), found.len());
            cluster = serde_json::from_value(found.swap_remove(0))?;
        }
        let metadata = &mut cluster.metadata;
        metadata.labels.extend(self.labels.iter().cloned());
        if let Some(name) = self.cluster_name.as_deref().or(metadata.name.is_empty().then_some("cluster")) {
            metadata.name = name.into();
        }
        if metadata.namespace.is_empty() {
            metadata.namespace = DEFAULT_NAMESPACE.into();
        }
        labels::name_cluster(&mut metadata.labels, &metadata.name);
        Ok(cluster)
    }
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let Arguments { dir, bundle_file, name, hooks, values, render_timeout, fetching, cluster: given } =
        arguments;
    let cluster = given.cluster()?;
    let Bundle { metadata, mut spec, .. } = match &bundle_file {
        Some(path) => source::bundle_in(path, name.as_deref())?,
        None => read_directory(&dir, name.clone(), fetching).await?,
    };
    let files = std::mem::take(&mut spec.resources);
    support::warnings(Kind::Bundle, &serde_json::json!({"spec": spec})).into_iter().for_each(warn);
    let Some(mut options) = options_for(&spec, &cluster, &given.cluster_group, bundle_file.is_some())? else {
        return Ok(());
    };
    if !options.helm.values_from.is_empty() && values.is_empty() {
        warn(
            "helm.valuesFrom is read on the cluster, so those values are missing here; --values stands in for them",
        );
    }
    for path in values {
        options.helm.values.merge(source::values_in(&path)?);
    }
    let nested = files
        .iter()
        .filter_map(|file| file.name.rsplit_once('/'))
        .filter_map(|(folder, name)| pinnace_crds::FLEET_FILES.contains(&name).then_some(folder));
    let nested = nested.take(20).collect::<Vec<_>>().join(", ");
    if !nested.is_empty() {
        eprintln!("nested bundles are left out; render each by its directory: {nested}");
    }
    let release = Release {
        revision: 1 + u64::from(given.upgrade),
        is_upgrade: given.upgrade,
        kube_version: given.kube_version,
        api_versions: given.api_versions,
        timeout: render_timeout,
        ..Release::offline(name.as_ref().filter(|_| bundle_file.is_some()).unwrap_or(&metadata.name))
    };
    let renderer = Renderer::new(pinnace_render::tree::decode(files)?, options.clone())?;
    let mut render = renderer.render(&release, renderer.prerequisites(&release)?)?;
    let forbidden = pinnace_render::fill_namespaces(&mut render, &options, pinnace_render::usual_scope).err();
    render.warnings.extend(forbidden.map(|why| format!("{why}; an agent would refuse this bundle")));
    if render.objects.is_empty() {
        render.warnings.push("the bundle has no objects".into());
    }
    render.warnings.iter().for_each(warn);
    for object in &render.objects {
        match &object.role {
            Role::Hook(hook) if !hooks => {
                let events: Vec<_> = hook.events.iter().map(ToString::to_string).collect();
                eprintln!("{} is a {} hook; --hooks prints it", object.id, events.join(", "));
            }
            _ => crate::print_exactly(&format!("---\n{}", pinnace_yaml::write(&object.value)))?,
        }
    }
    Ok(())
}

async fn read_directory(directory: &Path, name: Option<String>, fetching: Fetching) -> Result<Bundle> {
    let real = directory.canonicalize().with_context(|| directory.display().to_string())?;
    let name = name.unwrap_or_else(|| names::bundle(&real.file_name().unwrap_or_default().to_string_lossy()));
    let (every, directory) = (
        TargetMatch { cluster_selector: Some(LabelSelector::default()), ..TargetMatch::default() },
        directory.to_owned(),
    );
    let read = fetching.read(Vec::new(), move |reader| Ok(vec![reader.read_one(&name, &directory)?]));
    let mut built = read.await?.pop().context("there is no bundle")?;
    if built.has_default_targets {
        pinnace_bundle::retarget(&mut built.bundle.spec, vec![every]);
    }
    Ok(built.bundle)
}

/// Says what matched. None if the bundle keeps off this cluster.
fn options_for(
    spec: &BundleSpec,
    cluster: &Cluster,
    groups: &[String],
    is_targeted: bool,
) -> Result<Option<DeploymentOptions>> {
    let (metadata, no_labels) = (&cluster.metadata, StringMap::new());
    let groups = groups.iter().map(|name| (name.as_str(), &no_labels)).collect();
    let candidate = Candidate { name: &metadata.name, labels: &metadata.labels, groups };
    let choice = Choice::regardless(spec, &candidate);
    let named: Vec<_> = choice.targets(spec).filter(|target| !target.criteria.name.is_empty()).collect();
    if let Some(veto) = choice.targets(spec).find(|target| target.do_not_deploy) {
        eprintln!(
            "the customization {:?} matched and sets doNotDeploy, so this cluster gets nothing",
            veto.criteria.name
        );
        return Ok(None);
    } else if !is_targeted && pinnace_bundle::choose(spec, &candidate).is_none() {
        eprintln!(
            "no entry of overrideTargets matches, so this cluster gets nothing; describe it with -l, --cluster-name or --cluster-group"
        );
        return Ok(None);
    }
    let is_custom = |target: &&&pinnace_crds::Target| {
        target.options != DeploymentOptions::default()
            || !pinnace_bundle::ordinary_targets(spec).any(|other| std::ptr::eq(other, **target))
    };
    let matched: Vec<_> =
        named.iter().filter(is_custom).map(|target| format!("{:?}", target.criteria.name)).collect();
    match matched.len() {
        0 if spec.targets.len() < 2 => {}
        0 => eprintln!("no customization matched, so the bundle's own options apply"),
        1 => eprintln!("the customization {} matched", matched.join("")),
        _ => eprintln!("the customizations {} matched, and apply in this order", matched.join(", ")),
    }
    let facts = ClusterFacts {
        name: &metadata.name,
        namespace: &metadata.namespace,
        labels: &metadata.labels,
        annotations: &metadata.annotations,
        values: &cluster.spec.template_values,
    };
    Ok(Some(Recipe::new(choice.options(spec)).options_for(&facts, &mut 0)?))
}
