//! kube's client, with the verifier that copes with a clock that has fallen back.

use std::sync::Arc;

use anyhow::{Context, Result};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use pinnace_protocol::tls::{Verifier, root_store};
use pinnace_protocol::{TlsMode, certificates};
use tower::{BoxError, ServiceBuilder};

pub(super) fn build(config: kube::Config) -> Result<kube::Client> {
    // kube knows best what else a kubeconfig can ask for.
    let is_plain = config.proxy_url.is_none() && !config.accept_invalid_certs;
    let Some(roots) = config.root_cert.clone().filter(|_| is_plain) else { return Ok(config.try_into()?) };
    let first =
        root_store(roots.into_iter().map(Into::into).collect()).context("the cluster's CA cannot be read")?;
    // In a pod the file follows a rotation of the cluster's CA.
    let file = config.root_cert_file.clone();
    let verifier = Verifier::new(TlsMode::Strict, move || {
        let text = file.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
        let newest = text.and_then(|text| root_store(certificates(&text)?));
        newest.filter(|roots| !roots.is_empty()).unwrap_or_else(|| first.clone())
    });
    let mut tls = config.rustls_client_config()?;
    tls.dangerous().set_certificate_verifier(Arc::new(verifier));

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let connector = https.enable_http1().wrap_connector(tcp);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector));
    Ok(kube::Client::new(service, config.default_namespace))
}
