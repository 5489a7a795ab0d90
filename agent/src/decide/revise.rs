//! The record that follows from an old one and an event: a new release, a step done, a failure, a removal.
//!
//! A release with hooks or a wait goes through an [`Operation`]. It stays in `next` while its first
//! hooks run, so the deployed one is still repaired, and is left alone if they fail.

use std::collections::{HashMap, HashSet};

use pinnace_crds::{Digest, ObjectRef};
use pinnace_render::{Event, ObjectKey};

use super::policy::Policy;
use super::prune_brake::Turnover;
use crate::cluster::namespace_ref;
use crate::state::{Entry, GivenUp, Inputs, Operation, Record, Release, Setback, Step, Verb};

fn begin(verb: Verb, id: String) -> Option<Operation> {
    Some(Operation { verb, step: Step::HooksBefore, id, finished: 0, failed: None })
}

/// `id` is random, for the operation if there is one.
pub fn for_release(old: &Record, release: Release, id: String) -> Record {
    let mut record = Record { next: None, operation: None, setback: None, removal: None, ..old.clone() };
    if release.hooks.is_empty() && !release.policy.atomic && release.policy.timeout().is_none() {
        promote(&mut record, release);
    } else {
        let is_hook = |id: &ObjectRef| {
            release.hooks.iter().any(|hook| hook.id == *id) && !release.managed().any(|own| own == id)
        };
        record.current.objects.iter_mut().for_each(|entry| entry.is_superseded |= is_hook(&entry.id));
        record.operation = begin(if release.is_upgrade { Verb::Upgrade } else { Verb::Install }, id);
        record.next = Some(Box::new(release));
    }
    record
}

/// The deployed render was lost and has been made again, which is no event for hooks and no reason to prune.
/// Also returns the objects that it now lacks.
pub fn for_remake(old: &Record, release: Release) -> (Record, Vec<ObjectRef>) {
    let mut record = old.clone();
    promote(&mut record, release);
    (record.current.is_good, record.fallback) = (old.current.is_good, old.fallback.clone());
    let missed = record.dropped.extract_if(.., |id| !old.dropped.contains(id)).collect();
    (record, missed)
}

/// The cluster has this release already, from another's hands. `spent` are its Jobs that have run and gone.
pub fn for_inheritance(old: &Record, release: Release, spent: &[ObjectRef]) -> Record {
    let mut record = Record { next: None, operation: None, setback: None, removal: None, ..old.clone() };
    promote(&mut record, release);
    for entry in &mut record.current.objects {
        entry.is_applied |= spent.contains(&entry.id);
        entry.is_inherited = true;
    }
    record
}

/// The stored release that a version with these inputs can take over as it is. A failed one is tried afresh.
pub fn reusable(record: &Record, inputs: Inputs) -> Option<&Release> {
    let is_unspoilt = record.current.is_good || record.setback.is_none() && record.next.is_none();
    let current = Some(&record.current).filter(|current| is_unspoilt && current.version.is_some());
    record.next.as_deref().into_iter().chain(current).find(|release| release.inputs == Some(inputs))
}

/// `release` is a [`reusable`] one, with a new version and policy.
pub fn for_reuse(old: &Record, release: Release) -> Record {
    let mut record = Record { setback: None, ..old.clone() };
    if old.next.as_ref().is_some_and(|next| next.inputs == release.inputs) {
        record.next = Some(Box::new(release));
        return record;
    }
    if record.next.take().is_some() {
        record.operation = None;
    }
    record.current = release;
    for entry in &mut record.current.objects {
        entry.is_applied &= !std::mem::take(&mut entry.is_superseded);
    }
    record
}

/// Makes a release the current one. What it no longer declares is dropped, and nothing is forgotten.
fn promote(record: &mut Record, mut release: Release) {
    let turnover = Turnover {
        deployed: record.current.managed().collect(),
        unpruned: &record.dropped,
        earlier: record.continuity,
        declared: release.objects.iter().map(|entry| &entry.id).collect(),
    };
    record.continuity = Some(turnover.continuity());

    let declared: HashSet<_> = release.objects.iter().map(|entry| ObjectKey::of(&entry.id)).collect();
    record.dropped =
        record.inventory().filter(|id| !declared.contains(&ObjectKey::of(id))).cloned().collect();
    let earlier: HashMap<_, _> =
        record.current.objects.iter().map(|entry| (ObjectKey::of(&entry.id), entry)).collect();

    let was_found = |id: &&ObjectRef| {
        record.found.contains(id) || earlier.get(&ObjectKey::of(id)).is_some_and(|old| old.may_be_found())
    };
    let found: Vec<_> = record.dropped.iter().filter(was_found).cloned().collect();

    for entry in &mut release.objects {
        let old = earlier.get(&ObjectKey::of(&entry.id));
        let unchanged =
            old.filter(|old| (old.digest, old.is_prerequisite) == (entry.digest, entry.is_prerequisite));
        // Applying a Job again would run it again, if its TTL has taken it.
        let is_replaced = release.policy.replace && entry.id.api_version != "batch/v1";
        entry.is_applied = unchanged.is_some_and(|old| old.is_applied && !old.is_superseded) && !is_replaced;
        (entry.is_superseded, entry.is_inherited) = (false, false);
        entry.was_created = old.is_some_and(|old| old.was_created) && !record.current.is_good;
        entry.was_found = old.map_or_else(|| record.found.contains(&entry.id), |old| old.was_found);
        entry.was_ours = !entry.is_applied && old.copied().is_some_and(Entry::is_ours);
        entry.was_cut_short = unchanged.is_some_and(|old| old.was_cut_short);
        entry.failure = unchanged.and_then(|old| old.failure.clone());
    }
    record.found = found;

    let old = std::mem::replace(&mut record.current, release);
    let has_status_quo = record.current.policy.is_own && record.fallback.is_some();
    let last_good = if old.is_good && !has_status_quo { Some(Box::new(old)) } else { record.fallback.take() };
    let may_fail = record.operation.as_ref().is_some_and(|operation| operation.verb != Verb::Rollback);
    record.fallback = last_good.filter(|_| may_fail && record.current.policy.atomic);
}

/// The operation's step has been done.
pub fn after_step(old: &Record) -> Record {
    let mut record = old.clone();
    if let Some(next) = record.next.take() {
        promote(&mut record, *next);
    }
    record.operation = old.operation.clone().and_then(|operation| {
        let step = match operation.step {
            Step::HooksBefore => Step::Objects,
            Step::Objects => Step::HooksAfter,
            Step::HooksAfter => return None,
        };
        Some(Operation { step, finished: 0, failed: None, ..operation })
    });
    if old.operation.as_ref().is_some_and(|operation| operation.verb == Verb::Delete) {
        past_return(&mut record);
    }
    record.fallback.take_if(|_| record.operation.is_none());
    record
}

pub fn can_be_called_off(record: &Record) -> bool {
    record.removal.is_some() && (record.applied.is_some() || record.shelved.is_some())
}

/// A removal has begun to act, so a version that comes now is an install.
pub fn past_return(record: &mut Record) {
    (record.applied, record.shelved) = (None, None);
}

/// A removal is called off. None if there is no release to go on with.
pub fn for_return(old: &Record) -> Option<Record> {
    let current = *old.shelved.clone()?;
    let declared: HashSet<_> = current.managed().collect();
    let dropped = old.dropped.iter().filter(|id| !declared.contains(id)).cloned().collect();
    Some(Record {
        name: old.name.clone(),
        uid: old.uid.clone(),
        applied: old.applied,
        origin: old.origin.clone(),
        continuity: old.continuity,
        dropped,
        current,
        ..Record::default()
    })
}

/// The operation has failed. With a release to fall back on, a rollback starts.
pub fn after_failure(old: &Record, why: &str, id: String) -> Record {
    let mut record = Record { operation: None, ..old.clone() };
    let failed = record.next.take().map_or_else(|| old.current.clone(), |next| *next);
    let was_touched = old.next.is_none() || !old.current.is_good;
    let fallback = record.fallback.take().filter(|_| was_touched);
    let outcome = match (&fallback, old.current.version) {
        (Some(_), _) if failed.policy.is_own => {
            "the old agent stays, until the bundle changes or the Cluster's redeployAgentGeneration is raised"
        }
        (Some(_), _) => {
            "the last good version is restored, and stays until the bundle changes or forceSyncGeneration is raised"
        }
        (None, None) if old.next.is_none() => {
            "nothing is deleted; apply the bundle again, mended or with keepResources, and then delete it"
        }
        (None, _) => "to try again, change the bundle or raise forceSyncGeneration",
    };
    let created = old.current.objects.iter().filter(|entry| entry.was_created).map(|entry| entry.id.clone());
    let staying: HashSet<_> = fallback.as_deref().unwrap_or(&old.current).managed().collect();
    let declared = failed.managed().filter(|id| !staying.contains(id)).cloned().collect();
    record.setback = Some(Box::new(Setback {
        declared,
        release: Release {
            chunks: Vec::new(),
            objects: Vec::new(),
            hooks: Vec::new(),
            warnings: Vec::new(),
            ..failed
        },
        message: format!("{why}; {outcome}"),
        created: fallback.is_some().then(|| created.collect()),
    }));
    if fallback.is_some() {
        (record.next, record.operation) = (fallback, begin(Verb::Rollback, id));
    }
    record
}

/// The deployed version is to follow its imports, so it becomes the latest again. The one that failed after it is
/// still not tried. None unless a good version stands in for a failed one.
pub fn for_giving_up(old: &Record) -> Option<Record> {
    let setback = old.setback.as_deref().filter(|_| old.operation.is_none() && old.current.is_good)?;
    let version = setback.release.version.filter(|failed| Some(*failed) != old.current.version)?;
    let given_up = GivenUp { version, message: setback.message.clone(), declared: setback.declared.clone() };

    Some(Record { setback: None, given_up: Some(Box::new(given_up)), ..old.clone() })
}

/// Everything is dropped, so nothing is repaired any more, even after a restart.
pub fn for_removal(old: &Record, options: Digest, newest: &Policy, id: String) -> Record {
    let mut current =
        Release { policy: old.current.policy.clone(), revision: old.current.revision, ..Release::default() };
    current.policy.keep_also(newest);
    let mut dropped: Vec<_> = old.inventory().cloned().collect();
    let namespace = namespace_ref(&current.policy.namespace);
    if current.policy.delete_namespace && !dropped.contains(&namespace) {
        dropped.push(namespace);
    }
    let was_deployed = old.applied.is_some() || old.current.objects.iter().any(|entry| entry.is_applied);
    let is_for_removal =
        |events: &[Event]| events.contains(&Event::PreDelete) || events.contains(&Event::PostDelete);
    let has_hooks = was_deployed && old.current.hooks.iter().any(|entry| is_for_removal(&entry.hook.events));
    let under_way = old.operation.clone().filter(|operation| operation.verb == Verb::Delete);
    let operation = under_way
        .or(begin(Verb::Delete, id).filter(|_| has_hooks))
        .filter(|_| !current.policy.keep_resources);
    if operation.is_some() {
        (current.hooks, current.chunks) = (old.current.hooks.clone(), old.current.chunks.clone());
    }
    Record {
        name: old.name.clone(),
        uid: old.uid.clone(),
        applied: old.applied,
        origin: old.origin.clone(),
        continuity: old.continuity,
        current,
        dropped,
        removal: Some(options),
        shelved: old.current.is_good.then(|| Box::new(old.current.clone())).or(old.shelved.clone()),
        operation,
        ..Record::default()
    }
}

#[cfg(test)]
mod tests {
    use pinnace_crds::Version;

    use super::*;
    use crate::decide::release;

    fn release(objects: &[(&str, &str)], atomic: bool) -> Release {
        let file = |(name, api_version): &(&str, &str)| {
            (
                format!("{name}.yaml"),
                format!("{{apiVersion: {api_version}, kind: Thing, metadata: {{name: {name}}}}}").into(),
            )
        };
        let renderer =
            pinnace_render::Renderer::new(objects.iter().map(file).collect(), Default::default()).unwrap();
        let render = renderer.render(&pinnace_render::Release::offline("x"), Vec::new()).unwrap();
        let digest = Digest::of(format!("{objects:?}"));
        Release {
            version: Some(Version { content: digest, options: digest }),
            inputs: Some(Inputs { bundle: digest, values: digest }),
            policy: Policy { atomic, ..Policy::default() },
            ..release::of(render, &[], false).0
        }
    }

    fn deployed(objects: &[(&str, &str)]) -> Record {
        let mut record = for_release(&Record::default(), release(objects, false), String::new());
        record
            .current
            .objects
            .iter_mut()
            .for_each(|entry| (entry.is_applied, entry.was_created) = (true, true));
        (record.current.is_good, record.applied) = (true, record.current.version);
        record
    }

    fn dropped(record: &Record) -> Vec<&str> {
        record.dropped.iter().map(|id| id.name.as_str()).collect()
    }

    #[test]
    fn the_inventory_forgets_nothing_and_a_new_api_version_drops_nothing() {
        let first = deployed(&[("a", "x.io/v1"), ("b", "x.io/v1"), ("c", "x.io/v1")]);
        let second =
            for_release(&first, release(&[("a", "x.io/v1"), ("b", "x.io/v2")], false), String::new());
        assert_eq!(
            second.current.objects.iter().map(|entry| entry.is_applied).collect::<Vec<_>>(),
            [true, false]
        );
        let third = for_release(&second, release(&[("a", "x.io/v1")], false), String::new());
        assert_eq!(dropped(&third), ["b", "c"]);
        assert_eq!(
            for_removal(&third, Digest::of(""), &third.current.policy, String::new()).dropped.len(),
            3
        );
    }

    #[test]
    fn an_empty_version_prunes_only_when_allowed() {
        let (record, empty) = (deployed(&[("a", "v1")]), pinnace_render::Render::default());
        assert!(release::check(&record, &empty, false).unwrap_err().contains("allowEmpty"));
        assert_eq!(release::check(&record, &empty, true), Ok(()));
    }

    #[test]
    fn a_rollback_returns_to_the_last_good_release_past_an_unfinished_one() {
        let good = deployed(&[("a", "v1")]);
        let start =
            |old: &Record, objects| after_step(&for_release(old, release(objects, true), String::new()));
        let mut third = start(&start(&good, &[("a", "v2")]), &[("a", "v3"), ("made", "v1"), ("found", "v1")]);
        third.current.objects.iter_mut().for_each(|entry| entry.was_created |= entry.id.name == "made");
        let back = after_step(&after_failure(&third, "why", String::new()));
        assert_eq!(
            (back.current.version, &back.fallback, dropped(&back)),
            (good.current.version, &None, vec!["found", "made"])
        );
        assert_eq!(back.setback.as_ref().unwrap().created, Some(back.dropped[1..].to_vec()));
        assert_eq!(reusable(&back, third.current.inputs.unwrap()), None);
        assert!(reusable(&back, good.current.inputs.unwrap()).is_some());
    }

    #[test]
    fn what_was_found_in_place_is_known_as_such_when_a_later_version_drops_it() {
        let upgrade = |old: &Record, objects| for_release(old, release(objects, false), String::new());
        let mut second = upgrade(&deployed(&[("a", "v1")]), &[("a", "v2"), ("made", "v1"), ("moved", "v1")]);
        for entry in &mut second.current.objects {
            assert_eq!(entry.was_ours, entry.id.name == "a");
            entry.is_applied = true;
            entry.was_found = entry.id.name == "moved";
        }

        let third = upgrade(&second, &[("a", "v1"), ("made", "v2"), ("moved", "v2")]);
        let back = upgrade(&upgrade(&third, &[("a", "v1")]), &[("a", "v2")]);
        assert_eq!(dropped(&back), ["made", "moved"]);
        assert_eq!(back.found, back.dropped[1..]);
    }

    #[test]
    fn a_version_that_is_given_up_still_reserves_its_objects() {
        let good = deployed(&[("a", "v1")]);
        let upgrading = for_release(&good, release(&[("a", "v1"), ("b", "v1")], true), String::new());
        let failed = after_failure(&upgrading, "why", String::new());
        let given_up = for_giving_up(&failed).unwrap();

        assert_eq!(given_up.latest(), &good.current);
        for record in [&failed, &given_up] {
            assert_eq!(Vec::from_iter(record.reserved().map(|id| id.name.as_str())), ["b"]);
        }
        assert_eq!(for_giving_up(&good), None);
    }

    #[test]
    fn a_failure_before_the_objects_leaves_the_deployed_release_as_it_is() {
        let good = deployed(&[("a", "v1")]);
        let failed = after_failure(
            &for_release(&good, release(&[("b", "v1")], true), String::new()),
            "why",
            String::new(),
        );
        assert_eq!(Record { setback: None, ..failed }, good);
    }
}
