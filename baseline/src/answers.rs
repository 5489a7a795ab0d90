//! Every answer, made once for all agents.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;

use anyhow::{Context, Result};
use axum::body::Bytes;
use pinnace_crds::{Digest, Revisions};
use pinnace_protocol::{Desired, Order, delta};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Bundle {
    name: String,
    generation: i64,
    content: String,
    options: String,
}

#[derive(Default)]
pub struct Answers {
    pub etag: String,
    pub whole: Bytes,
    /// The ETag before this one, and the difference from that.
    pub difference: (String, Bytes),
    /// Each is whole, and maybe a delta against the version before.
    pub blobs: HashMap<Digest, (Bytes, Option<Bytes>)>,
    /// For each bundle: its generation, and how many agents have reported that.
    pub ready: HashMap<String, (i64, AtomicUsize)>,
    bundles: Vec<Bundle>,
    desired: Desired,
}

impl Answers {
    pub fn after(&self, bundles: Vec<Bundle>) -> Result<Self> {
        let order = |bundle: &Bundle| Order {
            name: bundle.name.clone(),
            uid: "00000000-0000-4000-8000-000000000000".into(),
            generation: bundle.generation,
            content: Digest::of(&bundle.content),
            options: Digest::of(&bundle.options),
            changes: Revisions::placed_at(bundle.generation),
            leaving: false,
            rolled_back: false,
            unread: String::new(),
            may_prune: false,
            proven: false,
        };
        let revision: i64 = bundles.iter().map(|bundle| bundle.generation).sum();
        let position = format!("0000000000000000:{revision}");
        let desired =
            Desired { deployments: bundles.iter().map(order).collect(), position, ..Desired::default() };
        let difference = serde_json::to_vec(&desired.clone().difference(&self.desired, self.etag.clone()))?;
        let mut blobs = HashMap::new();
        for Bundle { name, content, options, .. } in &bundles {
            let base = self.bundles.iter().find(|old| old.name == *name);
            let delta = base.map(|base| {
                delta::encode(base.content.as_bytes(), content.as_bytes()).context("it is too large")
            });
            for (text, delta) in [(content, delta.transpose()?), (options, None)] {
                blobs.insert(
                    Digest::of(text),
                    (zstd::encode_all(text.as_bytes(), 6)?.into(), delta.map(Bytes::from)),
                );
            }
        }
        Ok(Self {
            etag: format!("\"{revision:022}\""),
            whole: serde_json::to_vec(&desired)?.into(),
            difference: (self.etag.clone(), difference.into()),
            blobs,
            ready: bundles
                .iter()
                .map(|bundle| (bundle.name.clone(), (bundle.generation, 0.into())))
                .collect(),
            bundles,
            desired,
        })
    }
}
