//! Which bundle a cluster gets, where mappings bring it several of one name.

use std::sync::Arc;

use pinnace_bundle::Choice;
use pinnace_store::Home;

use super::{Fleet, Id, Work};

impl Fleet {
    /// The one that has the cluster keeps it, and otherwise the cluster's own goes first.
    ///
    /// Taking another's place prunes that one's objects, so it needs what a removal does: `is_approved`, or an admin's
    /// deletion. Where those objects are to be kept, it waits until the removal is done.
    pub(super) fn contest(
        &mut self,
        (home, name): &(Home, Arc<str>),
        is_approved: bool,
        work: &mut Work,
    ) -> Option<(Id, Choice)> {
        let cluster = self.clusters.get(home)?;
        let current = cluster.deployments.get(name);
        let incumbent = current.map(|current| cluster.bundle_of(name, current));
        let is_open = current.zip(incumbent.as_ref()).is_none_or(|(current, id)| {
            let last = work.departed.get(id).or(self.bundles.get(id).filter(|_| is_approved));
            !current.placement.is_removal() && last.is_some_and(|last| !last.keeps_resources())
        });
        let own = &cluster.id.namespace;
        let others = [own].into_iter().chain(self.mappings.sources().filter(|other| *other != own));
        let others = others.map(|namespace| Id { namespace: namespace.clone(), name: name.clone() });
        let (candidate, mut winner) = (cluster.candidate(&self.groups), None);
        for id in incumbent.iter().cloned().chain(others.filter(|id| Some(id) != incumbent.as_ref())) {
            let Some(bundle) = self.bundles.get_mut(&id) else { continue };
            // No mapping leads to another namespace's agents.
            let may_go = !bundle.is_retired
                && bundle.reach.contains(own)
                && (!bundle.is_agent() || id.namespace == *own);
            let mut choice =
                may_go.then(|| pinnace_bundle::choose(&bundle.newest.spec, &candidate)).flatten();
            // One that has not said yet, as after an approval, keeps what it has.
            let is_fit =
                !bundle.is_agent() || cluster.is_upgradable().unwrap_or(incumbent.as_ref() == Some(&id));
            let is_passed_over = choice.take_if(|_| !is_fit).is_some() && cluster.is_upgradable().is_some();
            if bundle.tally.pass_over(home, is_passed_over) {
                work.bundle_statuses.insert(id.clone());
            }
            let may_win = winner.is_none() && (is_open || Some(&id) == incumbent.as_ref());
            if bundle.tally.shadow(home, choice.is_some() && !may_win) {
                work.bundle_statuses.insert(id.clone());
            }
            winner = winner.or(choice.filter(|_| may_win).map(|choice| (id, choice)));
        }
        winner
    }
}
