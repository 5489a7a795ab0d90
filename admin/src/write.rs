//! Create, replace, patch and delete. Each is answered only after its commit.

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use pinnace_bundle::Owner;
use pinnace_crds::schema::FieldError;
use pinnace_crds::{Kind, labels};
use pinnace_store::{Page, Transaction};
use serde_json::{Value, json};

use crate::admit::{Admission, Admitted};
use crate::error::{ApiError, Result};
use crate::patch::Patch;
use crate::present::{Detail, Presenter};
use crate::route::Call;
use crate::{Service, audit, body, repos};

const MAX_WARNINGS: usize = 30;

pub(crate) async fn create(
    service: &Service,
    call: &Call,
    headers: &HeaderMap,
    body: Body,
) -> Result<Response> {
    let admitted = call.admission(None).admit(body::object(call.kind, headers, body).await?)?;
    let mut transaction = service.store.begin().await?;
    if transaction.get(call.kind, &call.namespace, &admitted.name).await?.is_some() {
        return Err(ApiError::exists(call.kind, &admitted.name));
    }
    finish(transaction, call, admitted, None).await
}

pub(crate) async fn replace(
    service: &Service,
    call: &Call,
    name: &str,
    headers: &HeaderMap,
    body: Body,
) -> Result<Response> {
    let object = body::object(call.kind, headers, body).await?;
    update(service, call, name, |_| Ok(object)).await
}

pub(crate) async fn patch(
    service: &Service,
    call: &Call,
    name: &str,
    headers: &HeaderMap,
    body: Body,
) -> Result<Response> {
    let patch =
        Patch::read(call.kind, body::media_type(headers), &body::bytes(call.kind, headers, body).await?)?;
    update(service, call, name, |old| {
        let mut object = old.clone();
        patch.apply(&mut object).map(|()| object)
    })
    .await
}

async fn update(
    service: &Service,
    call: &Call,
    name: &str,
    change: impl FnOnce(&Value) -> Result<Value>,
) -> Result<Response> {
    let mut transaction = service.store.begin().await?;
    let old = current(&mut transaction, call.kind, &call.namespace, name)
        .await?
        .ok_or_else(|| ApiError::not_found(call.kind, name))?;
    let admitted = call.admission(Some(&old)).admit(change(&old)?)?;
    finish(transaction, call, admitted, Some(&old)).await
}

impl Call {
    fn admission<'a>(&'a self, old: Option<&'a Value>) -> Admission<'a> {
        Admission {
            kind: self.kind,
            namespace: &self.namespace,
            field_validation: &self.params.field_validation,
            old,
        }
    }
}

pub(crate) async fn current(
    transaction: &mut Transaction,
    kind: Kind,
    namespace: &str,
    name: &str,
) -> Result<Option<Value>> {
    let Some(record) = transaction.get(kind, namespace, name).await? else { return Ok(None) };
    Presenter::new(transaction, kind).show_record(&record, Detail::Full).await.map(Some)
}

async fn finish(
    mut transaction: Transaction,
    call: &Call,
    admitted: Admitted,
    old: Option<&Value>,
) -> Result<Response> {
    let Admitted { object, name, is_changed, warnings } = admitted;
    if is_changed {
        check_neighbours(&mut transaction, call, &name, &object).await?;
        if call.kind == Kind::GitRepo {
            repos::impose_safeguards(&mut transaction, &call.namespace, &name, &object).await?;
        }
        let (action, edits) =
            old.map_or(("create", String::new()), |old| ("update", audit::edits(old, &object)));
        transaction.audit(call.caller.actor.did(action, call.kind.name(), (&call.namespace, &name), edits));
        transaction.put(call.kind, object).await?;
    }
    let stored = current(&mut transaction, call.kind, &call.namespace, &name).await?;
    if call.params.dry_run.is_empty() {
        transaction.commit().await?;
    }
    let code = if old.is_some() { StatusCode::OK } else { StatusCode::CREATED };
    Ok(with_warnings((code, Json(stored)).into_response(), &warnings))
}

fn with_warnings(mut response: Response, warnings: &[String]) -> Response {
    for warning in warnings.iter().take(MAX_WARNINGS) {
        let text =
            warning.chars().take(400).map(|c| if c.is_ascii_graphic() { c } else { ' ' }).collect::<String>();
        let value =
            HeaderValue::try_from(format!("299 - \"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")));
        response.headers_mut().extend(value.ok().map(|value| (header::WARNING, value)));
    }
    response
}

/// The rules that involve other objects.
async fn check_neighbours(
    transaction: &mut Transaction,
    call: &Call,
    name: &str,
    object: &Value,
) -> Result<()> {
    let error = match (call.kind, object["spec"]["clientID"].as_str()) {
        (Kind::Cluster, Some(client_id)) => {
            let other = transaction
                .cluster_with_client_id(&call.namespace, client_id)
                .await?
                .filter(|other| other.name != name);
            other.map(|other| {
                FieldError::new("spec.clientID", format!("Cluster {} has it already", other.name))
            })
        }
        (Kind::ClusterRegistrationToken, _) => {
            let secret = transaction
                .get(Kind::Secret, &call.namespace, name)
                .await?
                .map(|record| record.value())
                .transpose()?;
            let is_foreign =
                secret.is_some_and(|secret| secret["metadata"]["annotations"][labels::TOKEN_UID].is_null());
            is_foreign.then(|| {
                FieldError::new(
                    "metadata.name",
                    "a token needs a Secret of its name, and another Secret has it",
                )
            })
        }
        _ => None,
    };
    error.map_or(Ok(()), |error| Err(ApiError::invalid(call.kind, name, &[error])))
}

pub(crate) async fn delete(
    service: &Service,
    call: &Call,
    name: &str,
    headers: &HeaderMap,
    body: Body,
) -> Result<Response> {
    let bytes = body::bytes(Kind::Secret, headers, body).await?;
    let options = if bytes.is_empty() { Value::Null } else { body::json(&bytes)? };
    let leaves_dependents = options["propagationPolicy"] == "Orphan" || options["orphanDependents"] == true;
    if call.kind == Kind::Bundle && leaves_dependents {
        return Err(ApiError::bad_request(
            "deleting a Bundle removes its objects from the clusters; to leave them, set spec.keepResources first",
        ));
    }
    let mut transaction = service.store.begin().await?;
    let record = transaction
        .get(call.kind, &call.namespace, name)
        .await?
        .ok_or_else(|| ApiError::not_found(call.kind, name))?;
    for (key, actual) in [("uid", record.uid.clone()), ("resourceVersion", record.revision.to_string())] {
        if options["preconditions"][key].as_str().is_some_and(|expected| expected != actual) {
            return Err(ApiError::conflict(
                call.kind,
                name,
                &format!("the precondition on its {key} does not hold"),
            ));
        }
    }
    if call.kind == Kind::Namespace {
        refuse_unless_empty(&mut transaction, name).await?;
    }
    if call.params.dry_run.is_empty() && options["dryRun"][0].is_null() {
        let deed = |kind: Kind, name: &str, detail| {
            call.caller.actor.did("delete", kind.name(), (&call.namespace, name), detail)
        };
        transaction.audit(deed(call.kind, name, String::new()));
        if call.kind == Kind::GitRepo && !leaves_dependents {
            for bundle in repos::bundles_of(&mut transaction, &call.namespace, name).await? {
                transaction.audit(deed(Kind::Bundle, &bundle.name, format!("with GitRepo {name}")));
                transaction.delete(&bundle).await?;
            }
        }
        transaction.delete(&record).await?;
        transaction.commit().await?;
    }
    let warning = match Owner::of(&record.labels()?).filter(|_| call.kind == Kind::Bundle) {
        Some(owner @ Owner::Repo(_)) => {
            Some(format!("{owner} brings it back with its next commit, if that has it"))
        }
        _ => None,
    };
    let details =
        json!({"group": call.kind.group(), "kind": call.kind.plural(), "name": name, "uid": record.uid});
    let status = json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success", "details": details});
    Ok(with_warnings(Json(status).into_response(), warning.as_slice()))
}

/// One slip should not take every bundle off every cluster.
async fn refuse_unless_empty(transaction: &mut Transaction, namespace: &str) -> Result<()> {
    for &kind in Kind::ALL {
        if let Some(record) = transaction
            .list(kind, Page { namespace: Some(namespace), after: ("", ""), limit: 1 })
            .await?
            .first()
        {
            let why = format!(
                "it still holds {} {}; only an empty namespace can be deleted",
                kind.name(),
                record.name
            );
            return Err(ApiError::conflict(Kind::Namespace, namespace, &why));
        }
    }
    Ok(())
}
