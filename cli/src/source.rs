//! Where the bundles of `apply` and `render` come from: a directory, or a file that holds a Bundle.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use pinnace_bundle::{Fetcher, ReadError, Reader, slips};
use pinnace_crds::schema::{self, Keys};
use pinnace_crds::{AnyObject, Bundle, Kind, MAX_ENCODED_BYTES, TargetMatch};
use pinnace_yaml::Budget;
use serde_json::Value;

use crate::warn;

#[derive(Clone, Copy, clap::Args)]
pub struct Fetching {
    /// Allow OCI registries without TLS; one on loopback always is
    #[arg(long)]
    pub plain_http: bool,
}

impl Fetching {
    /// Reads on a thread of its own, since fetching blocks.
    pub async fn read<T: Send + 'static>(
        self,
        targets: Vec<TargetMatch>,
        read: impl FnOnce(&mut Reader) -> Result<T, ReadError> + Send + 'static,
    ) -> Result<T> {
        let work = move || {
            let mut reader = Reader::new(targets, Fetcher::new(self.plain_http));
            let built = read(&mut reader);
            reader.warnings.into_iter().for_each(warn);
            built
        };
        Ok(tokio::task::spawn_blocking(work).await??)
    }
}

/// The resources of one kind in a file, which is `-` for standard input.
pub fn resources(path: &Path, kind: Kind) -> Result<Vec<Value>> {
    use std::io::Read;
    let (name, mut bytes, limit) = (path.display(), Vec::new(), 2 * MAX_ENCODED_BYTES as u64);
    let read = match path == Path::new("-") {
        true => std::io::stdin().take(limit).read_to_end(&mut bytes),
        false => std::fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    ensure!(
        (read.with_context(|| format!("cannot read {name}"))? as u64) < limit,
        "{name} is larger than {} MiB",
        limit >> 20
    );
    let mut found = Vec::new();
    let documents = pinnace_yaml::read(&bytes).map_err(|error| anyhow!(error.in_file(&name)))?;
    let written = pinnace_yaml::read_as_written(&bytes, &mut Budget::default()).unwrap_or_default();
    for (index, mut document) in documents.into_iter().enumerate() {
        if let Some(repeated) = document.repeated.first() {
            bail!("{}", repeated.in_file(&name));
        }

        let written = written.get(index).map_or(&Value::Null, |document| &document.value);
        let listed = document.value.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take);
        for (index, mut value) in listed.unwrap_or(vec![document.value]).into_iter().enumerate() {
            let place = format!("{name}:{}", document.line);
            ensure!(value["kind"] == kind.name(), "{place}: this is not a {}", kind.name());
            if let Some(why) = pinnace_crds::support::missing_part(&value) {
                bail!("{place}: {why}");
            }
            value.as_object_mut().map(|fields| fields.remove("status"));
            let written = written["items"].get(index).unwrap_or(written);
            if let Some(slip) = slips::in_file(kind, &mut value, written).first() {
                bail!("{place}: {slip}");
            }

            let findings = schema::conform(&mut value, kind.schema(), Keys::Lenient);
            if let Some(error) = findings.invalid.first() {
                bail!("{place}: {error}");
            }
            findings
                .unknown
                .iter()
                .for_each(|field| warn(format!("{place}: unknown field {}{}", field.path, field.hint())));
            found.push(value);
        }
    }
    ensure!(!found.is_empty(), "{name} holds no {}", kind.name());
    Ok(found)
}

pub fn values_in(path: &Path) -> Result<AnyObject> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    match pinnace_yaml::read_one(&bytes).map_err(|error| anyhow!(error.in_file(path.display())))?.0 {
        Value::Object(values) => Ok(AnyObject(values)),
        Value::Null => Ok(AnyObject::default()),
        _ => bail!("{}: a values file must be a map", path.display()),
    }
}

/// `name` picks one, where the file has several.
pub fn bundle_in(path: &Path, name: Option<&str>) -> Result<Bundle> {
    let mut bundles = resources(path, Kind::Bundle)?;
    let names: Vec<_> =
        bundles.iter().map(|bundle| bundle["metadata"]["name"].as_str().unwrap_or_default()).collect();
    let place = if names.len() == 1 { Some(0) } else { names.iter().position(|other| Some(*other) == name) };
    let place = place.with_context(|| {
        format!("{} holds several bundles; give --name with one of: {}", path.display(), names.join(", "))
    })?;
    let bundle: Bundle = serde_json::from_value(bundles.swap_remove(place))?;
    match pinnace_bundle::check(&bundle.spec).first() {
        Some(error) => bail!("{}: spec.{error}", path.display()),
        None => Ok(bundle),
    }
}
