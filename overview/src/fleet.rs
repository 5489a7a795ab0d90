//! A small record of each cluster and deployment, kept up to date from the feed. It does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use pinnace_crds::{DeploymentReport, StringMap, labels, names};
use pinnace_store::{Changes, Deployment, Home, Revision, Shared, Standing};

use crate::pattern::pattern;
use crate::{Audience, ClusterLine, ClusterName, Error, Health, Result, Verdict, judge};

/// For this many seconds, objects that are merely on their way are no failure.
const SETTLING: i64 = 300;

#[derive(Default)]
pub(crate) struct Fleet {
    pub revision: Revision,
    clusters: BTreeMap<Home, Cluster>,
}

#[derive(Default)]
pub(crate) struct Cluster {
    /// Empty while only its deployments are left.
    pub name: Box<str>,
    pub namespace: Shared<String>,
    /// Empty if it is the name.
    display_name: Box<str>,
    /// Without its two names, so that like clusters share them.
    labels: Shared<StringMap>,
    pub standing: Option<Standing>,
    pub has_orphans: bool,
    deployments: Vec<Placed>,
}

struct Placed {
    bundle: Shared<(String, String)>,
    trouble: Option<Box<Trouble>>,
}

/// What keeps a deployment from being ready, whatever its cluster's standing.
struct Trouble {
    verdict: Verdict,
    message: Shared<String>,
    pattern: u64,
    /// Until then it counts as updating.
    settles_at: i64,
    report: Option<Shared<DeploymentReport>>,
}

/// One reason why a cluster is not ready.
#[derive(Clone, Copy)]
pub(crate) struct Finding<'a> {
    pub health: Health,
    pub verdict: Verdict,
    /// None if it is about the whole cluster.
    pub bundle: Option<&'a str>,
    pub message: &'a str,
    pub pattern: u64,
    pub report: Option<&'a DeploymentReport>,
}

/// The part of the fleet that a question is about.
#[derive(Clone, Copy)]
pub(crate) struct Focus<'a> {
    pub audience: &'a Audience,
    /// Of the clusters.
    pub namespace: Option<&'a str>,
    /// With its namespace. Only the clusters that have it count, and on those only this bundle.
    pub bundle: Option<(&'a str, &'a str)>,
    pub now: i64,
}

impl<'a> Focus<'a> {
    pub(crate) fn new(audience: &'a Audience, namespace: Option<&'a str>) -> Self {
        Self { audience, namespace, bundle: None, now: pinnace_store::now() }
    }

    pub(crate) fn covers(&self, namespace: &str) -> bool {
        self.audience.sees(namespace) && self.namespace.is_none_or(|wanted| wanted == namespace)
    }

    fn takes(&self, placed: &Placed) -> bool {
        self.bundle.is_none_or(|wanted| wanted == (&placed.bundle.0, &placed.bundle.1))
    }
}

impl Trouble {
    fn of(row: &Deployment, own_names: [&str; 2]) -> Option<Self> {
        let (verdict, message) = judge(row, Standing::default());
        let report =
            row.report.clone().filter(|report| report.observed_generation == row.placement.goal.generation);
        let is_on_its_way = verdict == Verdict::NotReady
            && report
                .as_ref()
                .is_some_and(|report| report.non_ready_status.iter().all(|object| !object.summary.error));
        let settles_at = if is_on_its_way { row.reported_at + SETTLING } else { 0 };
        (verdict != Verdict::Ready).then(|| Self {
            verdict,
            pattern: pattern(verdict, &message, own_names),
            message: message.into(),
            settles_at,
            report,
        })
    }

    fn generation(&self) -> Option<i64> {
        self.report.as_ref().map(|report| report.observed_generation)
    }

    fn health(&self, now: i64) -> Health {
        if now < self.settles_at { Health::Updating } else { self.verdict.health() }
    }
}

impl Cluster {
    pub(crate) fn display_name(&self) -> &str {
        if self.display_name.is_empty() { &self.name } else { &self.display_name }
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        match key {
            labels::CLUSTER => Some(&self.name),
            labels::DISPLAY_NAME => Some(self.display_name()),
            _ => self.labels.get(key).map(String::as_str),
        }
    }

    pub(crate) fn own_labels(&self) -> &StringMap {
        &self.labels
    }

    pub(crate) fn all_labels(&self) -> StringMap {
        let names = [(labels::CLUSTER, &*self.name), (labels::DISPLAY_NAME, self.display_name())];
        StringMap::clone(&self.labels)
            .into_iter()
            .chain(names.map(|(key, name)| (key.into(), name.into())))
            .collect()
    }

    pub(crate) fn findings<'a>(&'a self, focus: Focus<'_>) -> impl Iterator<Item = Finding<'a>> {
        let whole = Verdict::of_cluster(self.standing).map(|(verdict, message)| Finding {
            health: verdict.health(),
            verdict,
            bundle: None,
            message,
            pattern: pattern(verdict, "", [""; 2]),
            report: None,
        });
        let placed = self.deployments.iter().take_while(move |_| whole.is_none());
        whole.into_iter().chain(placed.filter_map(move |placed| {
            let trouble = placed.trouble.as_ref().filter(|_| focus.takes(placed))?;
            Some(Finding {
                health: trouble.health(focus.now),
                verdict: trouble.verdict,
                bundle: Some(&placed.bundle.1),
                message: &trouble.message,
                pattern: trouble.pattern,
                report: trouble.report.as_deref(),
            })
        }))
    }

    pub(crate) fn worst(&self, focus: Focus<'_>) -> Option<Finding<'_>> {
        self.findings(focus).min_by_key(|finding| (finding.health, finding.verdict, finding.bundle))
    }

    pub(crate) fn health(&self, focus: Focus<'_>) -> Health {
        self.worst(focus).map_or(Health::Ready, |finding| finding.health)
    }

    pub(crate) fn id(&self) -> ClusterName {
        ClusterName {
            namespace: self.namespace.to_string(),
            name: self.name.to_string(),
            display_name: self.display_name().into(),
        }
    }

    pub(crate) fn line(&self, finding: Option<Finding<'_>>) -> ClusterLine {
        ClusterLine {
            cluster: self.id(),
            health: finding.map_or(Health::Ready, |finding| finding.health),
            state: finding.map_or(Verdict::Ready, |finding| finding.verdict).to_string(),
            bundle: finding.and_then(|finding| finding.bundle).unwrap_or_default().into(),
            message: finding.map_or("", |finding| finding.message).into(),
        }
    }

    /// The bundles whose objects are only on their way.
    pub(crate) fn settling(&self) -> Vec<String> {
        let is_settling = |placed: &&Placed| {
            placed.trouble.as_ref().is_some_and(|trouble| pinnace_store::now() < trouble.settles_at)
        };
        self.deployments.iter().filter(is_settling).map(|placed| placed.bundle.1.clone()).collect()
    }

    /// Who it is, and no more.
    pub(crate) fn card(&self) -> Self {
        let (name, namespace, display_name, labels) =
            (self.name.clone(), self.namespace.clone(), self.display_name.clone(), self.labels.clone());
        Self { name, namespace, display_name, labels, ..Self::default() }
    }

    fn place(&mut self, row: &Deployment) {
        let mut trouble = Trouble::of(row, [&self.name, self.display_name()]).map(Box::new);
        let place = self.deployments.iter().position(|placed| *placed.bundle.1 == *row.name);
        let old = place.map(|place| self.deployments.swap_remove(place)).and_then(|old| old.trouble);
        // A pod that keeps crashing brings a new report each time.
        if let Some((new, old)) = trouble
            .as_mut()
            .zip(old)
            .filter(|(new, old)| (new.verdict, new.generation()) == (old.verdict, old.generation()))
        {
            new.settles_at = new.settles_at.min(old.settles_at);
        }
        self.deployments.reserve_exact(1);
        self.deployments.push(Placed {
            bundle: (row.bundle_namespace().to_owned(), row.name.to_string()).into(),
            trouble,
        });
    }
}

impl Fleet {
    pub(crate) fn absorb(&mut self, changes: Changes) -> pinnace_store::Result<()> {
        let home = |record: &pinnace_store::Record| {
            Arc::<str>::from(names::cluster_home(&record.namespace, &record.name))
        };
        let mut thinned = Vec::from_iter(changes.deleted_objects.iter().map(home));
        for home in &thinned {
            self.clusters.entry(home.clone()).or_default().name = Box::default();
        }
        for row in changes.deleted_deployments {
            self.clusters
                .entry(row.home.clone())
                .or_default()
                .deployments
                .retain(|placed| *placed.bundle.1 != *row.name);
            thinned.push(row.home);
        }
        for home in changes.revoked_agents {
            self.clusters
                .entry(home)
                .and_modify(|cluster| (cluster.standing, cluster.has_orphans) = (None, false));
        }
        for record in changes.objects {
            let (cluster, mut labels) = (self.clusters.entry(home(&record)).or_default(), record.labels()?);
            labels.remove(labels::CLUSTER);
            cluster.display_name = labels
                .remove(labels::DISPLAY_NAME)
                .filter(|name| *name != record.name)
                .unwrap_or_default()
                .into();
            (cluster.name, cluster.namespace, cluster.labels) =
                (record.name.into(), record.namespace.into(), labels.into());
        }
        for agent in changes.agents {
            let cluster = self.clusters.entry(agent.home).or_default();
            cluster.standing = Some(agent.standing);
            cluster.has_orphans = agent.report.is_some_and(|report| !report.orphaned_deployments.is_empty());
        }
        for row in &changes.deployments {
            self.clusters.entry(row.home.clone()).or_default().place(row);
        }
        for home in thinned {
            if self
                .clusters
                .get(&home)
                .is_some_and(|cluster| cluster.name.is_empty() && cluster.deployments.is_empty())
            {
                self.clusters.remove(&home);
            }
        }
        self.revision = changes.revision;
        Ok(())
    }

    pub(crate) fn select<'a>(&'a self, focus: Focus<'_>) -> impl Iterator<Item = &'a Cluster> + Clone {
        self.clusters.values().filter(move |cluster| {
            !cluster.name.is_empty()
                && focus.covers(&cluster.namespace)
                && (focus.bundle.is_none() || cluster.deployments.iter().any(|placed| focus.takes(placed)))
        })
    }

    /// By its name, or else by its display name.
    pub(crate) fn find(&self, audience: &Audience, namespace: &str, name: &str) -> Result<&Cluster> {
        let all = self.select(Focus::new(audience, Some(namespace)));
        let named = all.clone().find(|cluster| *cluster.name == *name);
        match Vec::from_iter(
            named
                .into_iter()
                .chain(all.clone().filter(|cluster| named.is_none() && cluster.display_name() == name)),
        )[..]
        {
            [only] => Ok(only),
            [] => Err(crate::not_found(
                "cluster",
                (namespace, name),
                all.flat_map(|cluster| [&*cluster.name, cluster.display_name()]),
            )),
            ref several => {
                let names = Vec::from_iter(several.iter().take(10).map(|cluster| &*cluster.name)).join(", ");
                Err(Error::Ambiguous(format!(
                    "{} clusters have the display name {name:?}; use the name of one: {names}",
                    several.len()
                )))
            }
        }
    }
}
