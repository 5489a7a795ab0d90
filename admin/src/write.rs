//! Create, replace, patch and delete. Each is answered only after its commit.

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use pinnace_admission::{Admission, Admitted, repos};
use pinnace_bundle::Owner;
use pinnace_crds::{Kind, names};
use pinnace_store::{Page, Transaction};
use serde_json::{Value, json};

use crate::error::{ApiError, Result};
use crate::patch::Patch;
use crate::present::{Detail, Presenter};
use crate::route::Call;
use crate::{Service, body, limits, mirrored, restrictions};

const MAX_WARNINGS: usize = 30;

pub(crate) async fn create(
    service: &Service,
    call: &Call,
    headers: &HeaderMap,
    body: Body,
) -> Result<Response> {
    let admission = call.admission(service, None);
    let admitted = admit(service, &admission, body::object(call.kind, headers, body).await?)?;
    let mut transaction = service.store.begin().await?;
    if transaction.get(call.kind, &call.namespace, &admitted.name).await?.is_some() {
        return Err(ApiError::exists(call.kind, &admitted.name));
    }
    if call.kind == Kind::Cluster {
        refuse_shared_home(&mut transaction, &call.namespace, &admitted.name).await?;
    }
    finish(transaction, call, &admission, admitted).await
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
    let record = transaction.get(call.kind, &call.namespace, name).await?;
    let record = record.ok_or_else(|| ApiError::not_found(call.kind, name))?;
    let old = Presenter::new(&mut transaction, call.kind).show_for_update(&record).await?;
    mirrored::protect_registry_login(&old)?;

    let admission = call.admission(service, Some(&old));
    let admitted = admit(service, &admission, change(&old)?)?;
    if admitted.is_changed && mirrored::is_marked(&admitted.object) {
        mirrored::protect(service, call.kind, &old)?;
    }
    finish(transaction, call, &admission, admitted).await
}

/// Admission, with the rules that hold for admins alone.
fn admit(service: &Service, admission: &Admission<'_>, mut object: Value) -> Result<Admitted> {
    limits::check_object(&object, admission.old)?;
    mirrored::refuse_false_scan(service, admission.kind, admission.old, &object)?;
    mirrored::drop_false_mark(&mut object, admission.old);

    Ok(admission.admit(object)?)
}

impl Call {
    fn admission<'a>(&'a self, service: &Service, old: Option<&'a Value>) -> Admission<'a> {
        Admission {
            kind: self.kind,
            namespace: &self.namespace,
            field_validation: &self.params.field_validation,
            old,
            features: service.features,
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
    admission: &Admission<'_>,
    admitted: Admitted,
) -> Result<Response> {
    let Admitted { object, name, is_changed, warnings } = admitted;
    if is_changed {
        restrictions::check(&mut transaction, &call.caller, call.kind, admission.old, &object).await?;
        admission.keep(&mut transaction, &call.caller.actor, &name, object).await?;
    }
    let stored = current(&mut transaction, call.kind, &call.namespace, &name).await?;
    if call.params.dry_run.is_empty() {
        transaction.commit().await?;
    }
    let code = if admission.old.is_some() { StatusCode::OK } else { StatusCode::CREATED };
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
    mirrored::protect(service, call.kind, &record.value().unwrap_or_else(|_| record.outline()))?;
    if call.kind == Kind::Namespace {
        refuse_unless_empty(&mut transaction, name).await?;
    }
    if call.params.dry_run.is_empty() && options["dryRun"][0].is_null() {
        let deed = |kind: Kind, name: &str, detail| {
            call.caller.actor.did("delete", kind.name(), (&call.namespace, name), detail)
        };
        transaction.audit(deed(call.kind, name, String::new()));
        if call.kind == Kind::GitRepo && !leaves_dependents {
            for bundle in repos::made_by(&mut transaction, Kind::Bundle, &call.namespace, name).await? {
                transaction.audit(deed(Kind::Bundle, &bundle.name, format!("with GitRepo {name}")));
                transaction.delete(&bundle).await?;
            }
        }
        match call.kind {
            Kind::GitRepo => repos::delete(&mut transaction, &record).await?,
            _ => transaction.delete(&record).await?,
        }
        transaction.commit().await?;
    }
    let warning = match Owner::of(&record.labels()?).filter(|_| call.kind == Kind::Bundle) {
        Some(owner @ Owner::Repo(_)) => {
            Some(format!("{owner} brings it back with its next commit, if that has it"))
        }
        Some(Owner::Upstream) if service.features.manages_agents => Some(
            "the agents stay as they are, but `serve --manage-agents` makes it again, for all clusters; to stop upgrades, pause it".into(),
        ),
        _ => None,
    };
    let details =
        json!({"group": call.kind.group(), "kind": call.kind.plural(), "name": name, "uid": record.uid});
    let status = json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success", "details": details});
    Ok(with_warnings(Json(status).into_response(), warning.as_slice()))
}

/// Long names are cut and end in a short hash, so two Clusters can come to one `status.namespace`. The second would
/// get the first one's agent and deployments, also from another tenant.
async fn refuse_shared_home(transaction: &mut Transaction, namespace: &str, name: &str) -> Result<()> {
    let home = names::cluster_home(namespace, name);
    let agent = transaction.agent(&home).await?;
    let deployments = transaction.deployments_of(&home).await?;

    let is_another = |other_namespace: &str, other: &str| other_namespace != namespace || other != name;
    if agent.is_some_and(|agent| is_another(&agent.namespace, &agent.cluster))
        || deployments.iter().any(|row| is_another(&row.namespace, &row.cluster))
    {
        let why = "its name is cut to the same status.namespace as another Cluster's; choose a shorter one";
        return Err(ApiError::conflict(Kind::Cluster, name, why));
    }
    Ok(())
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
