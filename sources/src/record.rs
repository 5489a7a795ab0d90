//! Stores what was read of a commit, in the caller's transaction.
//!
//! A bundle that cannot be read stays as it is, and holds up no other. But it might be where another's objects have
//! moved to, so while there is one, no bundle is removed, and those that change delete nothing.

use std::collections::BTreeMap;
use std::path::Path;

use pinnace_bundle::{Graph, Owner, Stake};
use pinnace_crds::{Bundle, Digest, Files, Kind, ObjectMeta, labels};
use pinnace_store::{Actor, Error, Record, Result, Transaction};
use serde_json::Value;

use crate::build::{Reading, shown};
use crate::plan::Plan;

/// Adds to the reading's faults and warnings, and takes its bundles. Returns whether any Bundle changed.
pub(crate) async fn record(
    transaction: &mut Transaction,
    plan: &Plan,
    reading: &mut Reading,
) -> Result<bool> {
    withhold_slips(transaction, reading).await?;

    let (mut stored, owner) = (BTreeMap::new(), Owner::Repo(&plan.metadata.name));
    let (mut graph, mut dropped) = (Graph::default(), Vec::new());
    graph.is_whole = true;
    for record in transaction.all(Kind::Bundle, &plan.metadata.namespace).await? {
        // One that cannot be read holds up no other.
        let Ok(Bundle { metadata, spec, .. }) = record.decode() else { continue };
        let is_dropped =
            Owner::of(&metadata.labels) == Some(owner) && !reading.bundles.contains_key(&record.name);
        match metadata.deletion_timestamp.is_empty() {
            true if is_dropped && reading.faults.is_empty() => dropped.push(record.name.clone()),
            true => graph.add(&record.name, &spec, if is_dropped { Stake::Kept } else { Stake::Foreign }),
            false => {}
        }
        stored.insert(record.name.clone(), (metadata, record));
    }
    reading.bundles.iter().for_each(|(name, (_, bundle))| graph.add(name, &bundle.spec, Stake::New));
    let misfits = graph.check(&Vec::from_iter(dropped.iter().map(String::as_str)));
    reading.withhold(misfits.faults);
    reading.bundles.retain(|name, _| !misfits.held.contains(name));
    let Reading { commit, bundles, scans, faults, warnings, missing, passed_over, idle } = reading;
    warnings.extend(misfits.warnings);
    // What cannot be read may well install them.
    if !faults.is_empty() {
        idle.clear();
    }
    for idle in idle.iter() {
        match idle.objection(dropped.iter()) {
            Some(why) => faults.push((idle.folder.clone(), why)),
            None => warnings.push(idle.why.clone()),
        }
    }
    let actor = Actor { name: format!("gitrepo:{}", plan.metadata.name), ..Actor::default() };
    let deed = |action: &str, name: &str| {
        actor.did(action, Kind::Bundle.name(), (&plan.metadata.namespace, name), format!("commit {commit}"))
    };
    bundles.retain(|name, (folder, bundle)| {
        let old =
            stored.get(name).map(|(metadata, _)| metadata).filter(|old| old.deletion_timestamp.is_empty());
        match old.map(|old| Owner::of(&old.labels)) {
            // One that exists is stored empty, since leaving it out would remove it.
            None if !pinnace_bundle::is_worth_making(bundle) && !stored.contains_key(name) => {
                let is_parent = bundle.metadata.annotations.contains_key(labels::INSTALLS);
                warnings.extend(
                    (!is_parent)
                        .then(|| format!("{}: it has no files, so it makes no bundle", shown(folder))),
                )
            }
            Some(other) if other != Some(owner) => {
                let other = other.map_or("was written by hand".into(), |other| format!("belongs to {other}"));
                faults.push((
                    folder.clone(),
                    format!("{}: the bundle {name} {other}; set another name in fleet.yaml", shown(folder)),
                ))
            }
            _ => return true,
        }
        false
    });
    let is_gone = |name: &str, old: &ObjectMeta| {
        Owner::of(&old.labels) == Some(owner)
            && old.deletion_timestamp.is_empty()
            && !bundles.contains_key(name)
    };
    for (name, (old, _)) in stored.iter().filter(|(name, (old, _))| is_gone(name, old)) {
        let folder = old.annotations.get(labels::FOLDER).map_or("", String::as_str);
        if let Some(link) = passed_over.iter().find(|link| Path::new(folder).starts_with(link)) {
            let why = format!(
                "{}: the bundle {name} was there, and now it leads nowhere; mend it, or delete it",
                link.display()
            );
            faults.push((folder.into(), why));
        }
    }
    // It may be a slip, or a folder that has moved.
    let would_remove = faults.is_empty() && stored.iter().any(|(name, (old, _))| is_gone(name, old));
    for path in missing {
        let why = format!("spec.paths: {path:?} has no bundle");
        match would_remove {
            true => faults.push((
                path.clone(),
                format!("{why}, so none is removed; correct it, or take it out of that list"),
            )),
            false => warnings.push(why),
        }
    }
    if bundles.is_empty() && faults.is_empty() {
        faults.push((
            String::new(),
            format!(
                "it has no bundle{}; to remove them all, delete the GitRepo",
                if plan.spec.paths.is_empty() { "" } else { " at spec.paths" }
            ),
        ));
    }
    let (unread, mut is_changed) =
        (faults.first().map(|(folder, _)| format!("the folder {}", shown(folder))), false);
    for (name, (_, bundle)) in std::mem::take(bundles) {
        let old = stored.remove(&name).map(|(_, record)| record);
        if let Some(object) = next_state(bundle, old.as_ref(), unread.as_deref(), warnings)? {
            let before = old.as_ref().map(Record::value).transpose()?;
            // Each commit relabels every bundle, which changes nothing on any cluster.
            match before.map(|before| before["metadata"]["generation"] == object["metadata"]["generation"]) {
                None => transaction.audit(deed("create", &name)),
                Some(false) => transaction.audit(deed("update", &name)),
                Some(true) => {}
            }
            transaction.put(Kind::Bundle, object).await?;
            is_changed = true;
        }
    }
    for (_, record) in
        stored.values().filter(|(old, _)| unread.is_none() && Owner::of(&old.labels) == Some(owner))
    {
        if transaction.retire_bundle(record).await? {
            transaction.audit(deed("delete", &record.name));
            is_changed = true;
        }
        if !plan.spec.paused {
            is_changed |= resume(transaction, &record.namespace, &record.name).await?;
        }
    }
    warnings.extend(
        crate::scans::declare(transaction, &plan.metadata, std::mem::take(scans), unread.is_none()).await?,
    );
    Ok(is_changed)
}

/// A GitRepo's pause holds the removal of a bundle that it has dropped, so that must end with it.
async fn resume(transaction: &mut Transaction, namespace: &str, name: &str) -> Result<bool> {
    let Some(record) = transaction.get(Kind::Bundle, namespace, name).await? else { return Ok(false) };
    let mut bundle = record.value()?;

    let was_paused = pinnace_bundle::lift_pause(&mut bundle);
    if was_paused {
        transaction.amend(&record, bundle).await?;
    }
    Ok(was_paused)
}

/// Takes out the bundles that would lose something of their deployed version by a slip.
async fn withhold_slips(transaction: &mut Transaction, reading: &mut Reading) -> Result<()> {
    let mut faults = Vec::new();
    for (name, (_, bundle)) in &reading.bundles {
        let slip = pinnace_admission::slips::in_commit(transaction, bundle).await?;
        faults.extend(slip.map(|why| (name.clone(), why)));
    }
    reading.withhold(faults);
    Ok(())
}

fn to_value(value: impl serde::Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(|_| Error::Corrupt("Bundle"))
}

/// None if the stored one is the same.
fn next_state(
    mut bundle: Bundle,
    old: Option<&Record>,
    unread: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<Option<Value>> {
    let files = Files { resources: std::mem::take(&mut bundle.spec.resources) };
    let content = serde_json::to_vec(&files).ok().map(Digest::of);
    let (mut new, was) = (to_value(&bundle)?, old.map(Record::value).transpose()?.unwrap_or_default());
    let kept = pinnace_bundle::keep_safeguards(&mut new, &was);
    warnings.extend(kept.iter().map(|warning| format!("bundle {}: {warning}", bundle.metadata.name)));

    let is_edited = new["spec"] != was["spec"]
        || content != old.and_then(|old| old.content)
        || !was["metadata"]["deletionTimestamp"].is_null();
    let was_unread = &was["metadata"]["annotations"][labels::UNREAD];
    if let Some(unread) = unread.filter(|_| old.is_some() && is_edited || !was_unread.is_null()) {
        new["metadata"]["annotations"][labels::UNREAD] = unread.into();
    }
    let is_news = is_edited || new["metadata"]["annotations"][labels::UNREAD] != *was_unread;
    if !is_news
        && ["labels", "annotations"]
            .iter()
            .all(|key| entries(&new["metadata"][key]) == entries(&was["metadata"][key]))
    {
        return Ok(None);
    }
    for key in ["uid", "creationTimestamp"].into_iter().filter(|_| old.is_some()) {
        new["metadata"][key] = was["metadata"][key].clone();
    }
    new["metadata"]["generation"] =
        (was["metadata"]["generation"].as_i64().unwrap_or(0) + i64::from(is_news)).into();
    new["spec"]["resources"] = to_value(files.resources)?;
    Ok(Some(new))
}

/// An empty map is the same as none.
fn entries(map: &Value) -> Vec<(&String, &Value)> {
    map.as_object().into_iter().flatten().collect()
}
