//! `pinnace render`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pinnace_bundle::{Candidate, Choice, Reader, Recipe};
use pinnace_crds::{
    Bundle, BundleSpec, Cluster, DEFAULT_NAMESPACE, DeploymentOptions, Kind, LabelSelector, StringMap,
    TargetMatch, labels, names, support,
};
use pinnace_render::Role;

use crate::imports::Imports;
use crate::offline::Offline;
use crate::source::{self, Fetching};
use crate::warn;

#[derive(clap::Args)]
#[command(
    after_help = "It needs no upstream and no cluster, so `lookup` finds nothing, and neither valuesFrom nor exports are read."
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
    #[command(flatten)]
    offline: Offline,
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
            if cluster.metadata.annotations.contains_key(labels::REDACTED) {
                warn(format!(
                    "{}: a viewer has read it, so it lacks its templateValues and annotations",
                    path.display()
                ));
            }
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
    let Arguments { dir, bundle_file, name, offline, fetching, .. } = &arguments;
    let cluster = arguments.cluster.cluster()?;
    let mut bundles = match bundle_file {
        Some(path) => vec![source::bundle_in(path, name.as_deref())?],
        None => read_directory(dir, name.clone(), *fetching, offline.imports.clone()).await?,
    };
    bundles.retain(|bundle| {
        !bundle.spec.resources.is_empty() || !bundle.metadata.annotations.contains_key(labels::INSTALLS)
    });
    let mut text = String::new();
    for bundle in bundles {
        if bundle.metadata.annotations.contains_key(labels::INSTALLED_BY) {
            text += &format!("# bundle {}\n", bundle.metadata.name);
        }
        text += &render(bundle, &cluster, &arguments)?;
    }
    if !text.is_empty() {
        offline.imports.refuse_unused()?;
    }
    crate::print_exactly(&text)
}

fn render(
    Bundle { metadata, mut spec, .. }: Bundle,
    cluster: &Cluster,
    arguments: &Arguments,
) -> Result<String> {
    let Arguments { bundle_file, name, hooks, offline, cluster: given, .. } = arguments;
    let (files, mut text) = (std::mem::take(&mut spec.resources), String::new());
    support::warnings(Kind::Bundle, &serde_json::json!({"spec": spec})).into_iter().for_each(warn);
    let Some(mut options) = options_for(&spec, cluster, &given.cluster_group, bundle_file.is_some())? else {
        return Ok(text);
    };
    options.imports.iter_mut().for_each(|import| offline.imports.bind(&metadata.name, import));
    let options = Recipe::new(options).options_for(&cluster.into(), &mut 0)?;
    let nested = files
        .iter()
        .filter_map(|file| file.name.rsplit_once('/'))
        .filter_map(|(folder, name)| pinnace_crds::FLEET_FILES.contains(&name).then_some(folder));
    let nested = nested.take(20).collect::<Vec<_>>().join(", ");
    if !nested.is_empty() && !metadata.annotations.contains_key(labels::INSTALLS) {
        say!("nested bundles are left out; render each by its directory: {nested}");
    }
    let name = name.as_ref().filter(|_| bundle_file.is_some()).unwrap_or(&metadata.name);
    let (mut render, forbidden) =
        offline.render(name, pinnace_render::tree::decode(files)?, options, given.upgrade)?;
    render.warnings.extend(forbidden);
    if render.objects.is_empty() {
        render.warnings.push("the bundle has no objects".into());
    }
    render.warnings.iter().for_each(warn);
    for object in &render.objects {
        match &object.role {
            Role::Hook(hook) if !hooks => {
                let events: Vec<_> = hook.events.iter().map(ToString::to_string).collect();
                say!("{} is a {} hook; --hooks prints it", object.id, events.join(", "));
            }
            _ => text += &format!("---\n{}", pinnace_yaml::write(&object.value)),
        }
    }
    Ok(text)
}

async fn read_directory(
    directory: &Path,
    name: Option<String>,
    fetching: Fetching,
    imports: Imports,
) -> Result<Vec<Bundle>> {
    let real = directory.canonicalize().with_context(|| directory.display().to_string())?;
    let name = name.unwrap_or_else(|| names::bundle(&real.file_name().unwrap_or_default().to_string_lossy()));
    let (every, directory) = (
        TargetMatch { cluster_selector: Some(LabelSelector::default()), ..TargetMatch::default() },
        directory.to_owned(),
    );
    let read = move |reader: &mut Reader| {
        reader.read_one(&name, &directory, |import| {
            imports.bind(&name, import);
            // So that a blueprint's import gets a placeholder, and no error.
            import.from.get_or_insert_default();
        })
    };
    let family = fetching.read(Vec::new(), read).await?.into_iter().map(|mut built| {
        if built.has_default_targets {
            pinnace_bundle::retarget(&mut built.bundle.spec, vec![every.clone()]);
        }
        built.bundle
    });
    Ok(family.collect())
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
        say!(
            "the customization {:?} matched and sets doNotDeploy, so this cluster gets nothing",
            veto.criteria.name
        );
        return Ok(None);
    } else if !is_targeted && pinnace_bundle::choose(spec, &candidate).is_none() {
        say!(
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
        0 => say!("no customization matched, so the bundle's own options apply"),
        1 => say!("the customization {} matched", matched.join("")),
        _ => say!("the customizations {} matched, and apply in this order", matched.join(", ")),
    }
    Ok(Some(choice.options(spec)))
}
