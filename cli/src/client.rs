//! Finds the upstream as kubectl would, and calls its admin API.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use http::{Method, Request, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use pinnace_crds::{API_VERSION, Bundle, DEFAULT_NAMESPACE, Kind, Resource};
use serde::de::DeserializeOwned;
use serde_json::Value;

const HINT: &str = "set KUBECONFIG or --kubeconfig to admin.kubeconfig in the upstream's data folder";
const DEADLINE: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
#[command(next_help_heading = "Upstream")]
pub struct Connection {
    /// The upstream's admin.kubeconfig, or one from `pinnace access create` [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The upstream's namespace to work in [default: the context's, or fleet-default]
    #[arg(long, short, value_parser = crate::parse_name)]
    pub namespace: Option<String>,
}

pub struct Client {
    inner: kube::Client,
    pub url: String,
    pub namespace: String,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// Worth retrying.
    #[error("cannot reach {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("{message}")]
    Refused { code: StatusCode, message: String },
}

pub fn refusal_code(error: &anyhow::Error) -> Option<StatusCode> {
    if let Some(CallError::Refused { code, .. }) = error.downcast_ref() { Some(*code) } else { None }
}

/// The upstream, or its database.
pub fn may_be_restarting(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(CallError::Unreachable { .. }))
        || refusal_code(error).is_some_and(|code| code.is_server_error())
}

/// For a step of a path, or a value in a query.
pub fn encode(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

/// One of our own routes that is in no namespace. What is empty is left out.
pub fn route(path: &str, query: &[(&str, &str)]) -> String {
    let pairs = query
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| format!("{key}={}", encode(value)));
    format!("/pinnace/v1/{path}?{}", Vec::from_iter(pairs).join("&"))
}

impl Connection {
    pub async fn open(self) -> Result<Client> {
        // The rest of a parser's message is an excerpt of the file, keys and all.
        let unusable = |error: kube::config::KubeconfigError| {
            anyhow!("{}; {HINT}", error.to_string().lines().next().unwrap_or_default())
        };
        let file = self.kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(unusable)?;
        let context = self.context.or(file.current_context.clone());
        let own_namespace = file
            .contexts
            .iter()
            .find(|named| Some(&named.name) == context.as_ref())
            .and_then(|named| named.context.clone()?.namespace);
        let mut config =
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions { context, ..Default::default() })
                .await
                .map_err(unusable)?;
        config.connect_timeout = Some(Duration::from_secs(10));
        // Like kubectl, go to this machine directly.
        config
            .proxy_url
            .take_if(|_| matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]")));

        let url = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = self.namespace.or(own_namespace).unwrap_or(DEFAULT_NAMESPACE.into());
        let client = Client { inner: config.try_into()?, url, namespace };
        match client.get("/version").await {
            Ok(version)
                if version["gitVersion"].as_str().is_some_and(|version| version.contains("pinnace")) =>
            {
                Ok(client)
            }
            Ok(_) => bail!(
                "the kubeconfig points at {}, which is a Kubernetes cluster and not a Pinnace upstream; {HINT}",
                client.url
            ),
            Err(error) if refusal_code(&error).is_some() => bail!("{} refused: {error}", client.url),
            Err(error) => {
                bail!(
                    "{error:#}; is `pinnace serve` running there, or your port-forward to it? If that is not the upstream, {HINT}"
                )
            }
        }
    }
}

fn collection(kind: Kind, namespace: &str) -> String {
    let root = if kind.is_core() { "/api/v1".into() } else { format!("/apis/{API_VERSION}") };
    let place = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    format!("{root}{place}/{}", kind.plural())
}

impl Client {
    pub fn collection(&self, kind: Kind) -> String {
        collection(kind, &self.namespace)
    }

    /// One of the routes for what kubectl cannot do.
    pub fn own_route(&self, rest: &str) -> String {
        format!("/pinnace/v1/namespaces/{}/{rest}", self.namespace)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.send(Request::get(path), Vec::new()).await
    }

    pub async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        serde_json::from_value(self.get(path).await?).with_context(|| {
            format!("the reply from {} is not what this version of pinnace expects", self.url)
        })
    }

    /// None if there is no such thing.
    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        match self.read(path).await {
            Err(error) if refusal_code(&error) == Some(StatusCode::NOT_FOUND) => Ok(None),
            found => found.map(Some),
        }
    }

    /// All of a kind in a namespace, where an empty one stands for a kind that has none.
    pub async fn all<T: Resource>(&self, namespace: &str) -> Result<Vec<T>> {
        let (mut found, collection) = (Vec::new(), collection(T::KIND, namespace));
        self.page_through(&collection, |item| {
            serde_json::from_value(item).map(|item| found.push(item)).map_err(Into::into)
        })
        .await?;
        Ok(found)
    }

    /// None if there is no such bundle.
    pub async fn bundle_without_files(&self, name: &str) -> Result<Option<Bundle>> {
        self.find(&format!("{}/{name}/status", self.collection(Kind::Bundle))).await
    }

    /// Their names.
    pub async fn bundles_labelled(&self, label: &str, value: &str) -> Result<Vec<String>> {
        let request =
            Request::get(format!("{}?labelSelector={label}%3D{value}", self.collection(Kind::Bundle)));
        let list = self
            .send(
                request.header(
                    header::ACCEPT,
                    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
                ),
                Vec::new(),
            )
            .await?;
        Ok(list["items"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|item| item["metadata"]["name"].as_str())
            .map(String::from)
            .collect())
    }

    pub async fn write(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        self.send(
            Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, "application/json"),
            serde_json::to_vec(body)?,
        )
        .await
    }

    /// Goes through the namespace's objects of a kind, a page at a time.
    pub async fn for_each(&self, kind: Kind, each: impl FnMut(Value) -> Result<()>) -> Result<()> {
        self.page_through(&self.collection(kind), each).await
    }

    async fn page_through(&self, collection: &str, mut each: impl FnMut(Value) -> Result<()>) -> Result<()> {
        let mut token = String::new();
        loop {
            let mut page = self.get(&format!("{collection}?limit=500&continue={token}")).await?;
            page["items"].as_array_mut().into_iter().flatten().try_for_each(|item| each(item.take()))?;
            token = page["metadata"]["continue"].as_str().unwrap_or_default().into();
            if token.is_empty() {
                return Ok(());
            }
        }
    }

    /// Hands a reply of any length on as it arrives.
    pub async fn download(&self, path: &str, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut body = self.open(Request::get(path), Vec::new()).await?;
        while let Some(frame) = self.in_time(async { Ok(body.frame().await.transpose()?) }).await? {
            frame.data_ref().map_or(Ok(()), |bytes| take(bytes))?;
        }
        Ok(())
    }

    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Value> {
        let reply = self.json(self.open(request, body).await?).await?;
        reply.with_context(|| format!("the reply from {} is not JSON", self.url))
    }

    /// The body of a reply that is no refusal.
    async fn open(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Body> {
        let reply = self.in_time(async { Ok(self.inner.send(request.body(body.into())?).await?) }).await?;
        let code = reply.status();
        if code.is_success() {
            return Ok(reply.into_body());
        }
        let status = self.json(reply.into_body()).await?.unwrap_or_default();
        let message = status["message"].as_str().map_or_else(|| format!("HTTP {code}"), String::from);
        Err(CallError::Refused { code, message }.into())
    }

    async fn json(&self, body: Body) -> Result<Option<Value>> {
        Ok(serde_json::from_slice(&self.in_time(async { Ok(body.collect().await?.to_bytes()) }).await?).ok())
    }

    async fn in_time<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome =
            tokio::time::timeout(DEADLINE, step).await.unwrap_or_else(|_| Err(anyhow!("it does not answer")));
        outcome.map_err(|error| {
            CallError::Unreachable { url: self.url.clone(), cause: error.root_cause().to_string() }.into()
        })
    }
}
