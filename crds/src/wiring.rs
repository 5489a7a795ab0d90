//! Imports and exports: the values that bundles pass to each other on a cluster.

use std::fmt;

use crate::{AnyObject, AnyValue};

pub const MAX_IMPORTS: usize = 100;
pub const MAX_EXPORTS: usize = 32;
pub const MAX_EXPORT_BYTES: usize = 64 << 10;
/// Of all that one bundle takes from others.
pub const MAX_IMPORTED_BYTES: usize = 128 << 10;
/// A longer value is left out of the status.
pub const MAX_SHOWN_EXPORT_BYTES: usize = 512;

record! {
    /// A value that the bundle takes in.
    struct Import {
        /// Its name in this bundle.
        name: String,
        /// Where it comes from.
        from: Option<ImportSource>,
        /// A JSON Schema that it must meet.
        schema: AnyObject,
        /// For a cluster that has no such bundle, export or template value.
        default: Option<AnyValue>,
        /// A path in the Helm values, a map with an object's `kind`, `name` and `field`, or a list of such.
        to: Option<AnyValue>,
    }

    /// One of: a bundle's export, a template value, and a literal.
    struct ImportSource {
        /// The name of a bundle in the same namespace.
        bundle: String,
        /// In a `fleet.yaml` only: one of its installations, in place of a bundle.
        installation: String,
        /// The name of that one's export.
        export: String,
        /// In a binding: an import of the parent.
        import: String,
        /// A path in the Cluster's `templateValues`.
        template_value: String,
        /// The value itself.
        value: Option<AnyValue>,
        /// Filled in when a directory is read: the parent among whose installations the bundle is.
        within: String,
    }

    /// A value that other bundles on the cluster may import.
    struct Export {
        /// The name that they ask for.
        name: String,
        /// Where it is read.
        from: ExportSource,
        /// A JSON Schema that it must meet.
        schema: AnyObject,
        /// Filled in when a directory is read: the parent outside of which it is not seen.
        within: String,
    }

    /// A field of one of the bundle's own objects, or a value that it passes on.
    struct ExportSource {
        /// The object's group and version, where its kind and name fit several.
        api_version: String,
        /// The object's kind.
        kind: String,
        /// The object's namespace, where its kind and name fit several.
        namespace: String,
        /// The object's name, which may have a `*`. It can be left out if the bundle has one of that kind.
        name: String,
        /// The field, such as `.spec.clusterIP`. A Secret's data is decoded.
        json_path: String,
        /// One of the bundle's imports, in place of an object.
        import: String,
        /// In a `fleet.yaml` only: one of its installations, in place of an object.
        installation: String,
        /// The name of that one's export.
        export: String,
    }

    /// An export, as it was last read.
    #[derive(Eq, Hash)]
    struct ExportStatus {
        /// Its name.
        name: String,
        /// Its value, unless that is secret or long.
        value: Option<AnyValue>,
        /// It is from a Secret, so it never leaves the cluster.
        secret: bool,
        /// Why it has no value here.
        message: String,
    }
}

impl Import {
    /// None unless it is another bundle's export.
    pub fn producer(&self) -> Option<&ImportSource> {
        self.from.as_ref().filter(|from| !from.bundle.is_empty())
    }

    /// None until it is known.
    pub fn value(&self) -> Option<&serde_json::Value> {
        self.from.as_ref()?.value.as_ref().map(|value| &value.0)
    }

    pub fn fill(&mut self, value: serde_json::Value) {
        self.from.get_or_insert_default().value = Some(AnyValue(value));
    }
}

/// It shows no value.
impl fmt::Display for ImportSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { bundle, export, .. } if !bundle.is_empty() => {
                write!(f, "export {export} of bundle {bundle}")
            }
            Self { template_value: path, .. } if !path.is_empty() => {
                write!(f, "the cluster's templateValues, at {path}")
            }
            _ => f.write_str("a literal"),
        }
    }
}
