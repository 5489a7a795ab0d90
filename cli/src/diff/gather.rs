//! Reads the bundles as they are and as they would be, and the clusters that they can reach.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use pinnace_bundle::{Fetcher, Graph, Owner, Stake};
use pinnace_crds::{
    Bundle, BundleNamespaceMapping, BundleSpec, Cluster, ClusterGroup, GitRepo, Kind, Namespace, labels,
};

use crate::apply::{self, Targets};
use crate::client::Client;
use crate::retarget::keep_targets;
use crate::source::Fetching;
use crate::warn;

pub struct Pair {
    pub name: String,
    pub old: Option<Bundle>,
    /// What clusters have in the old one's place, while that is rolled back.
    pub stand_in: Option<BundleSpec>,
    pub new: Option<Bundle>,
}

pub struct World {
    pub namespace: String,
    pub clusters: Vec<Cluster>,
    pub groups: Vec<ClusterGroup>,
    /// The namespace's bundles that the change leaves alone.
    pub other_bundles: Vec<Bundle>,
    namespaces: Vec<Namespace>,
    mappings: Vec<BundleNamespaceMapping>,
}

impl World {
    /// The namespaces whose clusters a bundle may go to.
    pub fn reach(&self, bundle: &Bundle) -> Vec<&str> {
        let is_mapped = |other: &&Namespace| {
            self.mappings.iter().any(|mapping| mapping.leads(&bundle.metadata.labels, &other.metadata.labels))
        };
        self.namespaces
            .iter()
            .filter(is_mapped)
            .map(|other| other.metadata.name.as_str())
            .chain([self.namespace.as_str()])
            .collect()
    }
}

async fn from_repo(
    client: &Client,
    mut repo: GitRepo,
    dir: &Path,
    targets: &Targets,
    fetching: Fetching,
    owned: &[String],
) -> Result<Vec<Bundle>> {
    if !targets.given().is_empty() {
        repo.spec.targets = targets.given();
    }
    let (restrictions, dir) = (client.all(&client.namespace).await?, dir.to_owned());
    let read = move || pinnace_sources::preview(&repo, restrictions, &dir, Fetcher::new(fetching.plain_http));
    let mut preview = tokio::task::spawn_blocking(read).await?.map_err(|why| anyhow!(why))?;
    preview.warnings.iter().for_each(warn);
    let removes = owned.iter().any(|name| preview.bundles.iter().all(|bundle| bundle.metadata.name != *name));
    for path in preview.missing {
        ensure!(
            !removes,
            "spec.paths: {path:?} has no bundle, so the upstream would remove none; correct it, or take it out of that list"
        );
        warn(format!("spec.paths: {path:?} has no bundle"));
    }
    apply::refuse_idle(&preview.idle, owned, preview.bundles.iter())?;
    preview.bundles.retain(|bundle| apply::is_worth_sending(bundle, owned));
    Ok(preview.bundles)
}

/// In a pull request, a misspelt name would pass for a new bundle.
async fn refuse_a_slip(client: &Client, name: &str) -> Result<()> {
    let repos = client.all::<GitRepo>(&client.namespace).await?;
    let like = pinnace_crds::schema::nearest(name, repos.iter().map(|repo| repo.metadata.name.as_str()));
    like.map_or(Ok(()), |like| Err(anyhow!("nothing is named {name} yet; did you mean the GitRepo {like}? For a new bundle, give a target flag")))
}

pub async fn bundles(
    client: &Client,
    (is_repo, name): (bool, String),
    dir: &Path,
    targets: &Targets,
    fetching: Fetching,
) -> Result<Vec<Pair>> {
    let mut owned =
        if is_repo { Vec::new() } else { client.bundles_labelled(labels::APPLIED_AS, &name).await? };
    let repo = client
        .find::<GitRepo>(&format!("{}/{name}", client.collection(Kind::GitRepo)))
        .await?
        .filter(|_| owned.is_empty());
    ensure!(repo.is_some() || !is_repo, "there is no GitRepo {name} in namespace {}", client.namespace);
    let (owner, new) = match repo {
        Some(repo) => {
            owned = client.bundles_labelled(labels::REPO_NAME, &name).await?;
            (Owner::Repo(&name), from_repo(client, repo, dir, targets, fetching, &owned).await?)
        }
        None => {
            if owned.is_empty() && targets.given().is_empty() {
                refuse_a_slip(client, &name).await?;
            }
            let (mut built, idle) = apply::read(&name, dir, targets, fetching).await?;
            apply::refuse_idle(&idle, &owned, built.iter().map(|built| &built.bundle))?;
            apply::skip_empty(&mut built, &owned);
            keep_targets(client, &owned, &mut built).await?;
            (Owner::Apply(&name), built.into_iter().map(|built| built.bundle).collect())
        }
    };
    let mut all = BTreeMap::from_iter(owned.into_iter().map(|name| (name, None)));
    all.extend(new.into_iter().map(|bundle| (bundle.metadata.name.clone(), Some(bundle))));
    let mut pairs = Vec::new();
    for (name, mut new) in all {
        let old: Option<Bundle> = client.find(&format!("{}/{name}", client.collection(Kind::Bundle))).await?;
        // One that its source has dropped only waits for its removals.
        let old = old.filter(|old| old.metadata.deletion_timestamp.is_empty());
        let mut stand_in = None;
        if let Some(old) = &old {
            match (Owner::of(&old.metadata.labels), owner) {
                (Some(own), _) if own == owner => {}
                (None, Owner::Apply(_)) => {}
                (other, _) => {
                    return Err(anyhow!(
                        "bundle {name} {}",
                        other.map_or("was written by hand".into(), |other| format!("belongs to {other}"))
                    ));
                }
            }
            if old.status.rollout.rolled_back_to != 0 {
                stand_in = serde_json::from_value(
                    client.get(&client.own_route(&format!("rollback/{name}"))).await?["spec"].take(),
                )?;
            }
            if let Some(new) = &mut new {
                let mut value = serde_json::to_value(&*new)?;
                pinnace_bundle::keep_safeguards(&mut value, &serde_json::to_value(old)?)
                    .iter()
                    .for_each(|kept| warn(format!("bundle {name}: {kept}")));
                *new = serde_json::from_value(value)?;
            }
        }
        pairs.extend((old.is_some() || new.is_some()).then_some(Pair { name, old, stand_in, new }));
    }
    check_wiring(client, &pairs).await.map(|()| pairs)
}

/// As the upstream would.
async fn check_wiring(client: &Client, pairs: &[Pair]) -> Result<()> {
    let (mut before, mut after) = (Graph::default(), Graph::default());
    for Pair { name, old, new, .. } in pairs {
        old.iter().for_each(|old| before.add(name, &old.spec, Stake::New));
        new.iter().for_each(|new| after.add(name, &new.spec, Stake::New));
    }
    if !before.is_wired() && !after.is_wired() {
        return Ok(());
    }
    let removed =
        Vec::from_iter(pairs.iter().filter(|pair| pair.new.is_none()).map(|pair| pair.name.as_str()));
    for Bundle { metadata, spec, .. } in client.all(&client.namespace).await? {
        if metadata.deletion_timestamp.is_empty() && !removed.contains(&metadata.name.as_str()) {
            after.add(&metadata.name, &spec, Stake::Foreign);
        }
    }
    after.is_whole = true;
    let misfits = after.check(&removed);
    misfits.warnings.iter().for_each(warn);
    misfits.refusal().map_or(Ok(()), |why| Err(anyhow!(why)))
}

async fn other_bundles(client: &Client, pairs: &[Pair]) -> Result<Vec<Bundle>> {
    let mut bundles: Vec<Bundle> = client.all(&client.namespace).await?;
    bundles.retain(|Bundle { metadata, .. }| {
        metadata.deletion_timestamp.is_empty() && pairs.iter().all(|pair| pair.name != metadata.name)
    });
    Ok(bundles)
}

pub async fn world(client: &Client, pairs: &[Pair], is_narrow: bool) -> Result<World> {
    let (namespace, mappings) = (client.namespace.clone(), client.all(&client.namespace).await?);
    let world = World {
        namespace,
        clusters: Vec::new(),
        groups: Vec::new(),
        other_bundles: other_bundles(client, pairs).await?,
        namespaces: client.all("").await?,
        mappings,
    };
    let (mut clusters, mut groups) = (Vec::new(), Vec::new());
    let bundles = pairs.iter().flat_map(|pair| [&pair.old, &pair.new]).flatten();
    for namespace in std::collections::BTreeSet::from_iter(bundles.flat_map(|bundle| world.reach(bundle))) {
        clusters.extend(client.all::<Cluster>(namespace).await?.into_iter().map(Cluster::declared));
        groups.extend(client.all(namespace).await?);
    }
    if is_narrow && !world.mappings.is_empty() {
        warn(
            "a mapping may lead to namespaces that your credential does not cover, and their clusters are left out",
        );
    }
    Ok(World { clusters, groups, ..world })
}
