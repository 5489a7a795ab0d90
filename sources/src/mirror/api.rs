//! Requests to the management cluster, with objects as plain JSON.

use std::path::Path;
use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use kube::api::{ApiResource, DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use kube::runtime::watcher::{self, Event};
use pinnace_crds::Kind;
use serde_json::{Value, json};

use super::object::Object;
use super::{Error, Key, Result};

const DEADLINE: Duration = Duration::from_secs(30);
const MANAGER: &str = "pinnace-upstream";

pub(super) struct Api(kube::Client);

/// What a watch says about one kind.
pub(super) enum News {
    Present(Value),
    Deleted(Value),
    /// All that were there at the start have been named.
    Listed,
}

/// A group, a version and a plural.
pub(super) type Collection<'a> = [&'a str; 3];

fn collection(kind: Kind) -> Collection<'static> {
    [kind.group(), kind.version(), kind.plural()]
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused { code: status.code, message: status.message },
            // Its message could quote a Secret.
            kube::Error::SerdeError(_) => Self::Unreachable("its answer cannot be read".into()),
            other => {
                let causes =
                    std::iter::successors(Some(&other as &dyn std::error::Error), |error| error.source());
                Self::Unreachable(causes.last().map(ToString::to_string).unwrap_or_default())
            }
        }
    }
}

impl From<watcher::Error> for Error {
    fn from(error: watcher::Error) -> Self {
        use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
        match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
            WatchError(status) => kube::Error::Api(status).into(),
            other => Self::Unreachable(other.to_string()),
        }
    }
}

async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let late = |_| Error::Unreachable(format!("no answer in {} seconds", DEADLINE.as_secs()));
    Ok(tokio::time::timeout(DEADLINE, request).await.map_err(late)??)
}

fn typed(object: Value) -> Result<Object> {
    serde_json::from_value(object).map(Object).map_err(|_| pinnace_store::Error::Corrupt("object").into())
}

fn news<T: serde::Serialize>(event: Event<T>) -> Option<News> {
    match event {
        Event::Apply(object) | Event::InitApply(object) => Some(News::Present(json!(object))),
        Event::Delete(object) => Some(News::Deleted(json!(object))),
        Event::InitDone => Some(News::Listed),
        Event::Init => None,
    }
}

impl Api {
    pub(super) async fn connect(kubeconfig: Option<&Path>) -> std::result::Result<Self, String> {
        // The rest of a parser's message is an excerpt of the file, keys and all.
        let gist =
            |error: &dyn std::fmt::Display| error.to_string().lines().next().unwrap_or_default().to_owned();
        let config = match kubeconfig {
            Some(path) => {
                let read = async {
                    Config::from_custom_kubeconfig(
                        Kubeconfig::read_from(path)?,
                        &KubeConfigOptions::default(),
                    )
                    .await
                };
                read.await.map_err(|error| {
                    format!("cannot use the kubeconfig {}: {}", path.display(), gist(&error))
                })?
            }
            None => Config::incluster()
                .map_err(|_| "--mirror-in-cluster takes a pod with a ServiceAccount's token")?,
        };
        config
            .try_into()
            .map(Self)
            .map_err(|error: kube::Error| format!("cannot use its settings: {}", gist(&error)))
    }

    /// Without a namespace, it is all of them.
    fn at(&self, [group, version, plural]: Collection<'_>, namespace: &str) -> kube::Api<Object> {
        let api_version = if group.is_empty() { version.into() } else { format!("{group}/{version}") };
        let resource = ApiResource {
            group: group.into(),
            version: version.into(),
            api_version,
            kind: String::new(),
            plural: plural.into(),
        };
        match namespace {
            "" => kube::Api::all_with(self.0.clone(), &resource),
            _ => kube::Api::namespaced_with(self.0.clone(), namespace, &resource),
        }
    }

    fn of(&self, key: &Key) -> kube::Api<Object> {
        self.at(collection(key.kind), &key.namespace)
    }

    pub(super) async fn version(&self) -> Result<String> {
        call(self.0.apiserver_version()).await.map(|info| info.git_version)
    }

    pub(super) async fn get(&self, key: &Key) -> Result<Option<Value>> {
        call(self.of(key).get_opt(&key.name)).await.map(|found| found.map(|object| json!(object)))
    }

    /// The metadata of a kind's CRD.
    pub(super) async fn definition(&self, kind: Kind) -> Result<Option<Value>> {
        let definitions = self.at(["apiextensions.k8s.io", "v1", "customresourcedefinitions"], "");
        let found =
            call(definitions.get_metadata_opt(&format!("{}.{}", kind.plural(), kind.group()))).await?;
        Ok(found.map(|object| json!(object.metadata)))
    }

    /// Those of this name, in any namespace.
    pub(super) async fn named(&self, collection: Collection<'_>, name: &str) -> Result<Vec<Value>> {
        let list = call(
            self.at(collection, "").list(&ListParams::default().fields(&format!("metadata.name={name}"))),
        )
        .await?;
        Ok(list.items.iter().map(|object| json!(object)).collect())
    }

    /// Of Secrets and Namespaces, it gets only the metadata.
    pub(super) fn watch(&self, kind: Kind) -> BoxStream<'static, Result<(Kind, News)>> {
        let api = self.at(collection(kind), "");
        let config = watcher::Config::default().page_size(if kind == Kind::Bundle { 20 } else { 500 });
        let events = match kind.is_core() {
            #[allow(deprecated, reason = "its successor needs a kind that is known at compile time")]
            true => watcher::metadata_watcher(api, config).map(|event| event.map(news)).boxed(),
            false => watcher::watcher(api, config).map(|event| event.map(news)).boxed(),
        };
        let tagged = move |event: std::result::Result<Option<News>, watcher::Error>| {
            std::future::ready(
                event.map_err(Error::from).map(|news| news.map(|news| (kind, news))).transpose(),
            )
        };
        events.filter_map(tagged).boxed()
    }

    pub(super) async fn create(
        &self,
        collection: Collection<'_>,
        namespace: &str,
        object: Value,
    ) -> Result<Value> {
        let params = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
        call(self.at(collection, namespace).create(&params, &typed(object)?))
            .await
            .map(|object| json!(object))
    }

    pub(super) async fn create_at(&self, key: &Key, object: Value) -> Result<Value> {
        self.create(collection(key.kind), &key.namespace, object).await
    }

    pub(super) async fn merge(&self, key: &Key, patch: Value) -> Result<Value> {
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        call(self.of(key).patch(&key.name, &params, &Patch::Merge(patch))).await.map(|object| json!(object))
    }

    /// Only if the object is still at this version.
    pub(super) async fn put_status(&self, key: &Key, version: &str, status: Value) -> Result<Value> {
        let object = typed(json!({
            "apiVersion": key.kind.api_version(), "kind": key.kind.name(),
            "metadata": {"name": key.name, "resourceVersion": version}, "status": status,
        }))?;
        let params = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
        call(self.of(key).replace_status(&key.name, &params, &object)).await.map(|object| json!(object))
    }

    /// Only if the object is still at this version.
    pub(super) async fn delete(&self, key: &Key, version: &str) -> Result<()> {
        let preconditions = kube::api::Preconditions { resource_version: Some(version.into()), uid: None };
        call(self.of(key).delete(&key.name, &DeleteParams::default().preconditions(preconditions)))
            .await
            .map(drop)
    }
}
