//! The least that a server can do for agents, on the upstream's HTTP stack and allocator: `pinnace-baseline ADDRESS`.
//!
//! It checks no credential, stores nothing, and keeps nothing for an agent but its connection. From its working
//! directory it reads `tls.crt`, `tls.key` and `bundles.json`, the last again at each `POST /reload`.
//! This crate is internal and offers no stable API.

mod answers;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use pinnace_crds::Digest;
use pinnace_protocol::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::answers::Answers;

type Current = watch::Sender<Arc<Answers>>;

fn main() -> Result<()> {
    pinnace_listener::runtime()?.block_on(serve())
}

async fn serve() -> Result<()> {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    let socket =
        pinnace_listener::bind(std::env::args().nth(1).context("give an address to listen on")?.parse()?)?;
    let (certificate, key) =
        (CertificateDer::from_pem_file("tls.crt")?, PrivateKeyDer::from_pem_file("tls.key")?);
    let mut tls =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?;
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let (tls, current) = (TlsAcceptor::from(Arc::new(tls)), Current::default());
    reload(&current)?;
    let router: Router = Router::new()
        .route(REGISTER_PATH, post(register))
        .route(DESIRED_PATH, get(desired))
        .route(&format!("{CONTENT_PATH}/{{digest}}"), get(content))
        .route(STATUS_PATH, post(status))
        .route("/reload", post(async |State(current)| reload(&current).map_err(|_| StatusCode::BAD_REQUEST)))
        .route("/ready/{bundle}", get(ready))
        .with_state(current);
    eprintln!("listening");
    loop {
        let ((stream, _), tls, service) =
            (socket.accept().await?, tls.clone(), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            let stream = TokioIo::new(tls.accept(stream).await?);
            let mut http = Builder::new(TokioExecutor::new());
            http.header_table_size(pinnace_listener::HEADER_TABLE_BYTES).auto_date_header(false);
            anyhow::Ok(http.serve_connection(stream, service).await?)
        });
    }
}

fn reload(current: &Current) -> Result<()> {
    let next = current.borrow().after(serde_json::from_slice(&std::fs::read("bundles.json")?)?)?;
    current.send_replace(next.into());
    Ok(())
}

async fn register(Json(enrolment): Json<Enrolment>) -> Json<Enrolled> {
    Json(Enrolled { namespace: "fleet-default".into(), cluster: enrolment.client_id, warnings: Vec::new() })
}

async fn desired(State(current): State<Current>, headers: HeaderMap) -> Response {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let wait = text("prefer").split(',').find_map(|item| item.strip_prefix("wait=")?.parse().ok());
    let (known, mut current) = (text("if-none-match").to_owned(), current.subscribe());
    drop(headers);
    let news = current.wait_for(|answers| answers.etag != known);
    let Ok(Ok(answers)) = tokio::time::timeout(Duration::from_secs(wait.unwrap_or(0)), news).await else {
        return StatusCode::NOT_MODIFIED.into_response();
    };
    let body = if !known.is_empty() && answers.difference.0 == known {
        &answers.difference.1
    } else {
        &answers.whole
    };
    ([(header::ETAG, answers.etag.as_str())], body.clone()).into_response()
}

async fn content(State(current): State<Current>, Path(digest): Path<Digest>, headers: HeaderMap) -> Response {
    let receipt = (RECEIPT_HEADER, "00000000000000000000000000000000");
    match current.borrow().blobs.get(&digest) {
        Some((_, Some(delta))) if headers.contains_key(BASE_HEADER) => {
            ([receipt, ("content-type", DELTA_TYPE)], delta.clone()).into_response()
        }
        Some((whole, _)) => ([receipt], whole.clone()).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn status(State(current): State<Current>, Json(update): Json<StatusUpdate>) -> Json<StatusReply> {
    let answers = current.borrow();
    for DeploymentUpdate { name, report, .. } in update.deployments {
        let ready =
            answers.ready.get(&name).filter(|(generation, _)| *generation == report.observed_generation);
        ready.map(|(_, count)| count.fetch_add(1, Ordering::Relaxed));
    }
    Json(StatusReply::default())
}

async fn ready(State(current): State<Current>, Path(bundle): Path<String>) -> Json<usize> {
    Json(current.borrow().ready.get(&bundle).map_or(0, |(_, count)| count.load(Ordering::Relaxed)))
}
