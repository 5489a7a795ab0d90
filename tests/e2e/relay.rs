//! What can stand between an agent and its upstream: a CA of someone else's, and a relay that loses messages.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::fixture::*;

/// A CA, and a certificate from it that is not valid before this year. All are PEM files.
pub struct Pki {
    pub ca: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Pki {
    pub fn new(folder: &Path, name: &str, host: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let (mut params, key) =
            (CertificateParams::new([host.into()]).unwrap(), KeyPair::generate().unwrap());
        params.not_before = date_time_ymd(2026, 12, 2);
        let texts = [
            ("ca", ca.pem()),
            ("crt", params.signed_by(&key, &ca).unwrap().pem()),
            ("key", key.serialize_pem()),
        ];
        let [ca, certificate, key] = texts.map(|(extension, text)| {
            let path = folder.join(format!("{name}.{extension}"));
            std::fs::write(&path, text).unwrap();
            path
        });
        Self { ca, certificate, key }
    }

    pub fn ca_text(&self) -> String {
        std::fs::read_to_string(&self.ca).unwrap()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Pass,
    LoseRequest,
    LoseReply,
    /// This request and all later ones on its connection get a proxy's error page.
    Misroute,
    /// These bytes, and then the connection ends.
    Answer(&'static str),
    Hang,
}

/// Ends TLS with the certificate of `pki`, and passes each request on as `judge` says, given its path. Returns its URL.
pub fn relay(hub: &Hub, pki: &Pki, judge: impl Fn(&str) -> Fate + Send + Sync + 'static) -> String {
    let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let (chain, key) =
        (CertificateDer::from_pem_file(&pki.certificate), PrivateKeyDer::from_pem_file(&pki.key));
    let config = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![chain.unwrap()], key.unwrap()).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let shared = Arc::new((hub.http(), hub.agent_url(""), judge));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (stream, shared) =
                (StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream), shared.clone());
            std::thread::spawn(move || pass_on(stream, &shared.0, &shared.1, &shared.2));
        }
    });
    url
}

fn pass_on(
    stream: StreamOwned<ServerConnection, TcpStream>,
    http: &reqwest::blocking::Client,
    upstream: &str,
    judge: &impl Fn(&str) -> Fate,
) -> anyhow::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> =
        (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let [method, path, _] = head.first().map_or("", String::as_str).split(' ').collect::<Vec<_>>()[..] else {
        return Ok(());
    };
    let (mut request, mut body) = (http.request(method.parse()?, format!("{upstream}{path}")), Vec::new());
    for (name, value) in head.iter().filter_map(|line| line.split_once(": ")) {
        match name {
            "content-length" => body.resize(value.parse()?, 0),
            "host" => {}
            _ => request = request.header(name, value),
        }
    }
    stream.read_exact(&mut body)?;
    let fate = judge(path);
    if fate == Fate::Misroute {
        loop {
            stream.get_mut().write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")?;
            ensure!(stream.read(&mut [0; 1 << 16])? > 0);
        }
    }
    if let Fate::Answer(bytes) = fate {
        stream.get_mut().write_all(bytes.as_bytes())?;
        stream.get_mut().conn.send_close_notify();
        return Ok(stream.get_mut().flush()?);
    }
    ensure!(fate != Fate::Hang || stream.read(&mut [0])? > 0);
    ensure!(fate != Fate::LoseRequest);
    let response = request.body(body).send()?;
    ensure!(fate != Fate::LoseReply);
    let etag = response.headers().get("etag").map_or("none", |etag| etag.to_str().unwrap());
    let head = format!("HTTP/1.1 {}\r\nconnection: close\r\netag: {etag}\r\n", response.status());
    let (body, stream) = (response.bytes()?, stream.get_mut());
    write!(stream, "{head}content-length: {}\r\n\r\n", body.len())?;
    stream.write_all(&body)?;
    Ok(stream.flush()?)
}
