//! What `pinnace apply NAME` calls: it replaces all of NAME's bundles in one transaction.

use std::collections::BTreeSet;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use pinnace_admission::{Admission, edits};
use pinnace_bundle::{Graph, Owner, Stake, Unmatched};
use pinnace_crds::{Bundle, BundleSpec, Kind, labels};
use pinnace_store::Record;
use serde_json::{Value, json};

use crate::access::{Admin, Caller};
use crate::error::{ApiError, Result};
use crate::{Service, body, limits, mirrored, restrictions, unmatched, write};

pub(crate) async fn apply(
    State(service): State<Service>,
    Admin(actor): Admin,
    caller: Caller,
    Path((namespace, owner)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let mut request = body::json(&body::bytes(Kind::Bundle, &headers, body).await?)?;
    let bundles =
        request.get_mut("bundles").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
    if bundles.is_empty() {
        return Err(ApiError::bad_request("the request has no bundles; to remove one, delete it by name"));
    }
    let mut transaction = service.store.begin().await?;
    let (mut names, mut outcomes, mut warnings) = (BTreeSet::new(), Vec::new(), Vec::new());
    let mut unmatched = Unmatched::default();
    let deed = |action: &str, name: &str, edits: &str| {
        actor.did(
            action,
            Kind::Bundle.name(),
            (&namespace, name),
            format!("by pinnace apply {owner}: {edits}").trim_end_matches(": "),
        )
    };
    let mut owned = transaction.all(Kind::Bundle, &namespace).await?;
    let mut known: BTreeSet<_> = owned.iter().map(|record| record.name.clone()).collect();
    let (mut dependencies, mut graph) = (Vec::new(), Graph::default());
    graph.is_whole = true;
    for record in &owned {
        // One that cannot be read holds up no other.
        let Ok(Bundle { metadata, spec, .. }) = record.decode() else { continue };
        if metadata.deletion_timestamp.is_empty() && Owner::of(&metadata.labels) != Some(Owner::Apply(&owner))
        {
            graph.add(&record.name, &spec, Stake::Foreign);
        }
    }
    owned.retain(|record| record.labels().is_ok_and(|labels| labels.get(labels::APPLIED_AS) == Some(&owner)));
    // A sole bundle is the same one under any name.
    let mut present = owned.iter().map(Record::value).collect::<pinnace_store::Result<Vec<_>>>()?;
    present.retain(|bundle| bundle["metadata"]["deletionTimestamp"].is_null());
    let predecessor = match (present.as_mut_slice(), bundles.len()) {
        ([only], 1) => only.take(),
        _ => Value::Null,
    };
    for mut bundle in bundles {
        let name = bundle["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        if bundle["metadata"]["labels"][labels::APPLIED_AS] != owner.as_str() || !names.insert(name.clone()) {
            return Err(ApiError::bad_request(format!(
                "each bundle needs a name of its own, and the label {}={owner}",
                labels::APPLIED_AS
            )));
        }
        let mut old = write::current(&mut transaction, Kind::Bundle, &namespace, &name).await?;
        // One that its source has dropped is free to be taken, and then stays.
        let was_retired = old
            .as_mut()
            .and_then(|old| old["metadata"].as_object_mut()?.remove("deletionTimestamp"))
            .is_some();
        let old_labels =
            old.as_ref().and_then(|old| serde_json::from_value(old["metadata"]["labels"].clone()).ok());
        if let Some(other) = old_labels
            .as_ref()
            .and_then(Owner::of)
            .filter(|other| *other != Owner::Apply(&owner) && !was_retired)
        {
            return Err(ApiError::conflict(Kind::Bundle, &name, &format!("it belongs to {other}")));
        }
        old.iter().try_for_each(|old| mirrored::protect(&service, Kind::Bundle, old))?;
        limits::check_object(&bundle, old.as_ref())?;
        let kept = pinnace_bundle::keep_safeguards(&mut bundle, old.as_ref().unwrap_or(&predecessor));
        warnings.extend(kept.iter().map(|warning| format!("bundle {name}: {warning}")));
        let admission = Admission {
            kind: Kind::Bundle,
            namespace: &namespace,
            field_validation: "Warn",
            old: old.as_ref(),
            features: service.features,
        };
        let mut admitted = admission.admit(bundle)?;
        admission.check_criteria(&mut transaction, &name, &admitted.object).await?;
        if was_retired {
            admitted.revive();
        }
        let fields =
            admitted.object["spec"].as_object().into_iter().flatten().filter(|(key, _)| *key != "resources");
        let spec: BundleSpec =
            serde_json::from_value(fields.map(|(key, field)| (key, field.clone())).collect())?;
        unmatched.add(&name, &spec);
        graph.add(&name, &spec, Stake::New);
        let references = spec.depends_on.into_iter().filter(|reference| !reference.name.is_empty());
        dependencies.extend(references.map(|reference| (name.clone(), reference.name)));
        let outcome = match old {
            None => "created",
            Some(_) if admitted.is_changed => "configured",
            Some(_) => "unchanged",
        };
        outcomes.push(json!({"name": name, "outcome": outcome, "generation": admitted.object["metadata"]["generation"]}));
        warnings.extend(admitted.warnings.iter().map(|warning| format!("bundle {name}: {warning}")));
        if admitted.is_changed {
            restrictions::check(&mut transaction, &caller, Kind::Bundle, old.as_ref(), &admitted.object)
                .await?;
            let (action, edits) = old
                .as_ref()
                .map_or(("create", String::new()), |old| ("update", edits(old, &admitted.object)));
            transaction.audit(deed(action, &name, &edits));
            transaction.put(Kind::Bundle, admitted.object).await?;
        }
    }
    owned.retain(|record| !names.contains(&record.name));
    let misfits = graph.check(&Vec::from_iter(owned.iter().map(|record| record.name.as_str())));
    misfits.refusal().map_or(Ok(()), |why| Err(ApiError::bad_request(why)))?;
    warnings.extend(misfits.warnings);
    for record in &owned {
        if transaction.retire_bundle(record).await? {
            transaction.audit(deed("delete", &record.name, ""));
        }
        known.remove(&record.name);
        outcomes.push(json!({"name": record.name, "outcome": "deleted"}));
    }
    transaction.commit().await?;
    known.extend(names);
    warnings
        .extend(dependencies.iter().filter_map(|(bundle, name)| unmatched::dependency(bundle, name, &known)));
    // The bundles are stored, so this must not read as a failure.
    let unmatched = unmatched::warnings(&service.store, &namespace, unmatched).await;
    warnings
        .extend(unmatched.unwrap_or_else(|error| vec![format!("the targets could not be checked: {error}")]));
    Ok(Json(json!({"bundles": outcomes, "warnings": warnings})))
}
