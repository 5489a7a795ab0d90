//! Requests about objects of any kind, as plain JSON.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, header};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pinnace_crds::ObjectRef;
use pinnace_render::Scope;
use serde_json::{Value, json};

use super::error::{ApiError, Refusal};
use crate::decide::fields::MANAGER;
use crate::decide::policy::OwnNamespace;
use crate::decide::{items, marks, text};
use crate::turns::Turns;

const DEADLINE: Duration = Duration::from_secs(70);
pub(super) const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

type Result<T> = std::result::Result<T, ApiError>;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Write,
    DryRun,
}

/// How the server serves one kind.
#[derive(Clone)]
pub struct Served {
    pub plural: Arc<str>,
    pub scope: Scope,
}

#[derive(Clone)]
pub struct Api {
    pub(super) client: kube::Client,
    /// By API version and kind. Only the kinds in use are asked for, so a broken API elsewhere does no harm.
    served: Arc<Mutex<HashMap<(String, String), Served>>>,
    in_flight: Arc<Turns>,
    /// Whom it impersonates.
    user: Option<Arc<str>>,
}

pub fn core_ref(kind: &str, namespace: &str, name: &str) -> ObjectRef {
    ObjectRef { api_version: "v1".into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
}

pub fn namespace_ref(name: &str) -> ObjectRef {
    core_ref("Namespace", "", name)
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// The apply endpoint reads its JSON as YAML, which refuses escaped surrogate pairs and also a few raw
/// characters that JSON allows. So all is raw UTF-8 but those few.
fn encode(body: &Value) -> Vec<u8> {
    let mut json = body.to_string();
    for c in json.chars().filter(|c| pinnace_yaml::needs_escape(*c)).collect::<BTreeSet<_>>() {
        json = json.replace(c, &format!("\\u{:04x}", u32::from(c)));
    }
    json.into_bytes()
}

fn unknown_kind(id: &ObjectRef) -> ApiError {
    ApiError::UnknownKind { api_version: id.api_version.clone(), kind: id.kind.clone() }
}

fn unreachable(error: anyhow::Error) -> ApiError {
    let cause = error.root_cause().to_string();
    ApiError::Unreachable(if cause.contains("close_notify") {
        "the connection was cut".into()
    } else {
        cause
    })
}

fn absent_as_none<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self { client, served: Arc::default(), in_flight: Arc::default(), user: None }
    }

    pub fn acting_as(&self, user: Option<String>) -> Self {
        Self { user: user.map(Arc::from), ..self.clone() }
    }

    /// The server's `gitVersion`.
    pub async fn version(&self) -> Result<String> {
        Ok(text(&self.read("/version", JSON).await?["gitVersion"]).into())
    }

    pub async fn served(&self, id: &ObjectRef) -> Result<Served> {
        let key = (id.api_version.clone(), id.kind.clone());
        if let Some(served) = self.served.lock().get(&key) {
            return Ok(served.clone());
        }
        let list = absent_as_none(self.read(&root(&id.api_version), JSON).await)?.unwrap_or_default();
        let resource = items(&list["resources"])
            .iter()
            .find(|resource| resource["kind"] == id.kind && !text(&resource["name"]).contains('/'));
        let resource = resource.ok_or_else(|| unknown_kind(id))?;
        let scope = if resource["namespaced"] == true { Scope::Namespaced } else { Scope::Cluster };
        let served = Served { plural: text(&resource["name"]).into(), scope };
        self.served.lock().insert(key, served.clone());
        Ok(served)
    }

    /// The same object under an API version that is served now. None if its kind is gone altogether.
    pub async fn under_served_version(&self, id: &ObjectRef) -> Result<Option<ObjectRef>> {
        let group =
            absent_as_none(self.read(&format!("/apis/{}", id.group()), JSON).await)?.unwrap_or_default();
        for version in items(&group["versions"]) {
            let other = ObjectRef { api_version: text(&version["groupVersion"]).into(), ..id.clone() };
            match self.served(&other).await {
                Err(ApiError::UnknownKind { .. }) => {}
                found => return found.map(|_| Some(other)),
            }
        }
        Ok(None)
    }

    pub async fn get(&self, id: &ObjectRef) -> Result<Option<Value>> {
        absent_as_none(self.call(Method::GET, id, "", JSON, None).await)
    }

    /// The objects of `like`'s kind in its namespace.
    pub async fn list(&self, like: &ObjectRef, labels: &str) -> Result<Vec<Value>> {
        self.list_as(like, labels, "", JSON).await
    }

    /// Shows `each` the objects of `like`'s kind in its namespace that a field selector picks, without holding many at once.
    pub async fn scan(&self, like: &ObjectRef, fields: &str, each: impl FnMut(&Value)) -> Result<()> {
        self.scan_as(like, fields, JSON, each).await
    }

    /// The same for all of them, with their metadata alone.
    pub async fn scan_metadata(&self, like: &ObjectRef, each: impl FnMut(&Value)) -> Result<()> {
        self.scan_as(like, "", METADATA, each).await
    }

    async fn scan_as(
        &self,
        like: &ObjectRef,
        fields: &str,
        accept: &str,
        mut each: impl FnMut(&Value),
    ) -> Result<()> {
        let (collection, mut token) = (self.collection(like).await?, String::new());
        loop {
            let query = format!("fieldSelector={}&limit=20&continue={}", escape(fields), escape(&token));
            let page = self.read(&format!("{collection}?{query}"), accept).await?;
            items(&page["items"]).iter().for_each(&mut each);
            token = text(&page["metadata"]["continue"]).into();
            if token.is_empty() {
                return Ok(());
            }
        }
    }

    /// As [`Self::list`], with their metadata alone.
    pub async fn list_metadata(&self, like: &ObjectRef, labels: &str) -> Result<Vec<Value>> {
        self.list_as(like, labels, "", METADATA).await
    }

    /// Whether the server's cache has any such object. It may lag, but a true list can mean reading every object of the kind from etcd.
    pub async fn has_cached(&self, like: &ObjectRef, labels: &str) -> Result<bool> {
        Ok(!self.list_as(like, labels, "&resourceVersion=0", METADATA).await?.is_empty())
    }

    async fn list_as(&self, like: &ObjectRef, labels: &str, query: &str, accept: &str) -> Result<Vec<Value>> {
        let mut list = self
            .read(
                &format!("{}?labelSelector={}{query}", self.collection(like).await?, escape(labels)),
                accept,
            )
            .await?;
        Ok(list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default())
    }

    /// Server-side apply, taking any field that another manager holds.
    pub async fn apply(&self, id: &ObjectRef, object: &Value, mode: Mode) -> Result<Value> {
        let query = format!(
            "?fieldManager={MANAGER}&force=true{}",
            if mode == Mode::DryRun { "&dryRun=All" } else { "" }
        );
        self.call(Method::PATCH, id, &query, "application/apply-patch+yaml", Some(object)).await
    }

    /// The same only if the object is not there. None if it is, or after any other refusal that may come of its being there.
    ///
    /// The server ignores a version when it creates, and no object that exists has this one.
    pub async fn apply_new(&self, id: &ObjectRef, mut object: Value) -> Result<Option<Value>> {
        object["metadata"]["resourceVersion"] = i64::MAX.to_string().into();
        match self.apply(id, &object, Mode::Write).await {
            Err(ApiError::Refused(refusal)) if refusal.code < 500 => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// An apply under another field manager.
    pub async fn apply_as(&self, manager: &str, id: &ObjectRef, object: &Value) -> Result<()> {
        let query = format!("?fieldManager={}&force=true", escape(manager));
        self.call(Method::PATCH, id, &query, "application/apply-patch+yaml", Some(object)).await.map(drop)
    }

    /// A list is a JSON Patch, and a map a merge patch.
    pub async fn patch(&self, id: &ObjectRef, patch: &Value) -> Result<Value> {
        let content_type =
            if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.call(Method::PATCH, id, &format!("?fieldManager={MANAGER}"), content_type, Some(patch)).await
    }

    /// Returns false if the object was there already.
    pub async fn create(&self, id: &ObjectRef, object: &Value) -> Result<bool> {
        match self
            .send(
                Method::POST,
                &format!("{}?fieldManager={MANAGER}", self.collection(id).await?),
                JSON,
                Some(object),
            )
            .await
        {
            Err(error) if error.code() == Some(409) => Ok(false),
            other => other.map(|_| true),
        }
    }

    pub async fn create_namespace(&self, OwnNamespace { name, deployment }: OwnNamespace<'_>) -> Result<()> {
        self.create(&namespace_ref(name), &marks::new_namespace(name, deployment)).await.map(drop)
    }

    pub async fn ensure_namespace(&self, namespace: OwnNamespace<'_>) -> Result<()> {
        match self.get(&namespace_ref(namespace.name)).await {
            Ok(None) => self.create_namespace(namespace).await,
            // An agent with narrow rights may still be allowed to work inside it.
            Err(error) if error.code() != Some(403) => Err(error),
            _ => Ok(()),
        }
    }

    /// What a plain create would warn of. The server lists that even when it then refuses.
    pub(super) async fn create_warnings(&self, id: &ObjectRef, object: &Value) -> Result<Vec<String>> {
        match self
            .send(
                Method::POST,
                &format!("{}?dryRun=All&fieldValidation=Warn", self.collection(id).await?),
                JSON,
                Some(object),
            )
            .await
        {
            Ok((_, warnings)) => Ok(warnings),
            Err(ApiError::Refused(refusal)) if refusal.code < 500 && refusal.code != 429 => {
                Ok(refusal.warnings)
            }
            Err(error) => Err(error),
        }
    }

    /// With `seen`, it deletes the object only as it was then. Returns whether the object lingers.
    pub async fn delete(&self, id: &ObjectRef, seen: Option<&Value>) -> Result<bool> {
        let preconditions = seen.map(|seen| json!({"uid": seen["metadata"]["uid"], "resourceVersion": seen["metadata"]["resourceVersion"]}));
        let options = json!({"propagationPolicy": "Background", "preconditions": preconditions});
        let reply = absent_as_none(self.call(Method::DELETE, id, "", JSON, Some(&options)).await)?;
        Ok(reply.is_some_and(|reply| !items(&reply["metadata"]["finalizers"]).is_empty()))
    }

    pub(super) async fn collection(&self, id: &ObjectRef) -> Result<String> {
        let Served { plural, scope } = self.served(id).await?;
        // A hook's kind may not have been known when its namespace was filled in.
        let namespace = match id.namespace.is_empty() || scope == Scope::Cluster {
            true => String::new(),
            false => format!("/namespaces/{}", escape(&id.namespace)),
        };
        Ok(format!("{}{namespace}/{plural}", root(&id.api_version)))
    }

    async fn call(
        &self,
        method: Method,
        id: &ObjectRef,
        query: &str,
        media_type: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        match self
            .send(
                method,
                &format!("{}/{}{query}", self.collection(id).await?, escape(&id.name)),
                media_type,
                body,
            )
            .await
        {
            // This 404 is about the path and not about the object, so it must not read as "absent".
            Err(ApiError::Refused(refusal))
                if refusal.code == 404 && text(&refusal.details["name"]).is_empty() =>
            {
                self.served.lock().remove(&(id.api_version.clone(), id.kind.clone()));
                Err(unknown_kind(id))
            }
            other => other.map(|(value, _)| value),
        }
    }

    pub(super) async fn read(&self, path: &str, accept: &str) -> Result<Value> {
        self.send(Method::GET, path, accept, None).await.map(|(value, _)| value)
    }

    /// `media_type` is that of the body, or without one, that of the reply.
    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: Option<&Value>,
    ) -> Result<(Value, Vec<String>)> {
        let request = Request::builder().method(method).uri(path);
        let request =
            self.user.iter().fold(request, |request, user| request.header("Impersonate-User", &**user));
        let request = match body {
            Some(body) => request
                .header(header::CONTENT_TYPE, media_type)
                .header(header::ACCEPT, JSON)
                .body(encode(body).into()),
            None => request.header(header::ACCEPT, media_type).body(Vec::new().into()),
        };
        let exchange = || {
            tokio::time::timeout(DEADLINE, async {
                let (head, body) = self.client.send(request?).await?.into_parts();
                anyhow::Ok((head, body.collect().await?.to_bytes()))
            })
        };
        let outcome = self.in_flight.take(exchange).await;
        let outcome = outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("no answer in {DEADLINE:?}")));
        let (head, bytes) = outcome.map_err(unreachable)?;

        let warnings = head
            .headers
            .get_all(header::WARNING)
            .iter()
            .filter_map(|warning| serde_json::from_slice(warning.as_bytes().strip_prefix(b"299 - ")?).ok())
            .collect();
        let mut value = serde_json::from_slice(&bytes).ok().filter(Value::is_object);
        if head.status.is_success() {
            return value
                .map(|value| (value, warnings))
                .ok_or_else(|| ApiError::Unreachable("its reply is not JSON".into()));
        }
        let message = value
            .as_ref()
            .and_then(|status| status["message"].as_str())
            .map_or_else(|| format!("HTTP {}", head.status), String::from);
        let details = value.as_mut().map(|status| status["details"].take()).unwrap_or_default();
        Err(ApiError::Refused(Box::new(Refusal { code: head.status.as_u16(), message, details, warnings })))
    }
}
