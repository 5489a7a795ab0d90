//! Writes an OCI image layout as one tar file. It has Docker's `manifest.json` too, so `docker load` reads it.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::layer::{Layer, header};

const TYPE: &str = "application/vnd.oci.image";

#[derive(Clone, Copy)]
pub enum Packing {
    Gzip,
    /// Quicker, for tests.
    Plain,
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

fn blob_path(descriptor: &Value) -> String {
    format!("blobs/{}", descriptor["digest"].as_str().unwrap_or_default().replace(':', "/"))
}

struct Archive(tar::Builder<File>);

impl Archive {
    fn file(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        Ok(self.0.append_data(&mut header(tar::EntryType::Regular, 0o644, 0, bytes.len()), path, bytes)?)
    }

    /// Returns its descriptor.
    fn blob(&mut self, kind: &str, bytes: &[u8]) -> Result<Value> {
        let descriptor =
            json!({"mediaType": format!("{TYPE}.{kind}"), "digest": digest(bytes), "size": bytes.len()});
        self.file(&blob_path(&descriptor), bytes).map(|()| descriptor)
    }
}

pub fn write(
    path: &Path,
    reference: &str,
    settings: Value,
    layers: &[Layer],
    packing: Packing,
) -> Result<()> {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => bail!("images are built for amd64 and arm64, and this machine is {other}"),
    };
    let mut archive = Archive(tar::Builder::new(File::create(path)?));
    let (mut descriptors, mut unpacked) = (Vec::new(), Vec::new());
    for layer in layers {
        let bytes = layer.tar()?;
        unpacked.push(digest(&bytes));
        descriptors.push(match packing {
            Packing::Plain => archive.blob("layer.v1.tar", &bytes)?,
            Packing::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
                encoder.write_all(&bytes)?;
                archive.blob("layer.v1.tar+gzip", &encoder.finish()?)?
            }
        });
    }
    let config = json!({"architecture": architecture, "os": "linux", "config": settings, "rootfs": {"type": "layers", "diff_ids": unpacked}});
    let config = archive.blob("config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({"schemaVersion": 2, "mediaType": format!("{TYPE}.manifest.v1+json"), "config": config, "layers": descriptors});
    let mut manifest = archive.blob("manifest.v1+json", manifest.to_string().as_bytes())?;
    manifest["platform"] = json!({"architecture": architecture, "os": "linux"});
    manifest["annotations"] =
        json!({"io.containerd.image.name": reference, "org.opencontainers.image.ref.name": reference});
    let docker = json!([{"Config": blob_path(&config), "RepoTags": [reference], "Layers": Vec::from_iter(descriptors.iter().map(blob_path))}]);
    for (name, document) in [
        ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
        ("index.json", json!({"schemaVersion": 2, "manifests": [manifest]})),
        ("manifest.json", docker),
    ] {
        archive.file(name, document.to_string().as_bytes())?;
    }
    Ok(archive.0.finish()?)
}
