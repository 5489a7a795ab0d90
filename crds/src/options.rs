//! The options that shape a deployment, on a bundle and on each of its targets.

use crate::{AnyObject, BundleRef, Export, Import, StringMap, names};

record! {
    /// How a bundle is rendered, applied and looked after on a cluster.
    struct DeploymentOptions {
        /// The namespace for objects that name none.
        default_namespace: String,
        /// The namespace for all objects, whatever they name. A cluster-scoped object is then an error.
        namespace: String,
        /// Labels to set on the deployment's namespace.
        namespace_labels: StringMap,
        /// Annotations to set on the deployment's namespace.
        namespace_annotations: StringMap,
        /// Creates the deployment's namespace if it is missing. The default is true.
        create_namespace: Option<bool>,
        /// With `deleteDataResources`, a removal also deletes the namespace that was created for the bundle.
        delete_namespace: Option<bool>,
        /// A ServiceAccount in the agent's namespace whose rights limit the deployment.
        service_account: String,
        /// Options for a Helm chart.
        helm: HelmOptions,
        /// Options for Kustomize.
        kustomize: KustomizeOptions,
        /// Options for raw manifests.
        yaml: YamlOptions,
        /// Differences that do not count as drift.
        diff: DiffOptions,
        /// What readiness leaves out.
        ignore: IgnoreOptions,
        /// What the agent does about drift.
        correct_drift: Option<CorrectDrift>,
        /// Raise this number to apply the bundle again although nothing else has changed.
        force_sync_generation: i64,
        /// Leaves all objects in place when the bundle is removed from a cluster.
        keep_resources: Option<bool>,
        /// Lets CustomResourceDefinitions be deleted, and with them all their resources.
        #[serde(rename = "deleteCRDResources")]
        delete_crd_resources: Option<bool>,
        /// Lets Namespaces, PersistentVolumeClaims and PersistentVolumes be deleted.
        delete_data_resources: Option<bool>,
        /// Accepts a version without objects, which prunes all the deployment has.
        allow_empty: Option<bool>,
        /// Values that the bundle takes from other bundles on the cluster, or from the Cluster.
        imports: Vec<Import>,
        /// Values that other bundles on the cluster may import.
        exports: Vec<Export>,
        /// Not supported: nothing is copied to the cluster.
        downstream_resources: Vec<DownstreamResource>,
    }

    /// A Secret or ConfigMap that Fleet would copy to the cluster.
    struct DownstreamResource {
        /// `Secret` or `ConfigMap`.
        kind: String,
        /// The object's name.
        name: String,
    }

    /// What an options digest is the digest of, as JSON: all that one cluster is told besides the files.
    struct ClusterOptions {
        #[serde(flatten)]
        options: DeploymentOptions,
        depends_on: Vec<Dependency>,
        /// The files are the agent's own chart. Only the upstream can say so.
        is_agent: bool,
        /// Where the Bundle is, if it has imports or exports. They reach no other namespace's.
        bundle_namespace: String,
    }

    /// An entry of `dependsOn`, with the names that it stands for.
    struct Dependency {
        #[serde(flatten)]
        reference: BundleRef,
        /// Those of them that a cluster has are its dependencies there.
        bundles: Vec<String>,
    }

    /// What the agent does when live objects differ from the bundle.
    struct CorrectDrift {
        /// Repairs drift if true and only reports it if false. Unset, the upstream's default applies.
        enabled: Option<bool>,
        /// Also removes the fields that others added. No object is deleted for it.
        force: bool,
        /// Has no effect, since no Helm release is written.
        keep_fail_history: bool,
    }

    /// Which chart to render, and how.
    struct HelmOptions {
        /// A path in the bundle, a name in `repo`, or a URL.
        chart: String,
        /// The URL of a chart repository or an OCI registry.
        repo: String,
        /// The chart's version, or a range of versions.
        version: String,
        /// The release name that templates see. The default is the bundle's name.
        release_name: String,
        /// Values for the chart.
        values: AnyObject,
        /// Files that hold further values. They are folded into `values` when a directory is read.
        values_files: Vec<String>,
        /// `${ }` templates whose output, read as YAML, replaces the top-level value of that key.
        template_values: StringMap,
        /// ConfigMaps and Secrets on the cluster that hold further values.
        values_from: Vec<ValuesFrom>,
        /// How long to wait for hooks and readiness. With `atomic` the default is 300.
        timeout_seconds: i64,
        /// Has no effect, since no Helm release is written.
        max_history: i64,
        /// A new version also removes the fields that others added. No object is deleted for it.
        force: Option<bool>,
        /// Lets a version adopt objects that already exist. It applies to raw manifests too.
        take_ownership: Option<bool>,
        /// Returns to the last good version when a new one fails.
        atomic: Option<bool>,
        /// Waits for Jobs to finish, within `timeoutSeconds`.
        wait_for_jobs: Option<bool>,
        /// Leaves `${ }` in the values as it is.
        disable_pre_process: Option<bool>,
        /// Stops templates from looking up host names.
        #[serde(rename = "disableDNS")]
        disable_dns: Option<bool>,
        /// Does not check the values against the chart's schema.
        skip_schema_validation: Option<bool>,
        /// Does not fetch the dependencies that the chart lacks.
        disable_dependency_update: Option<bool>,
    }

    /// A place on the cluster that holds Helm values.
    struct ValuesFrom {
        /// A key of a ConfigMap.
        config_map_key_ref: Option<ValuesKey>,
        /// A key of a Secret.
        secret_key_ref: Option<ValuesKey>,
    }

    /// One key of a ConfigMap or a Secret.
    struct ValuesKey {
        /// The object's name.
        name: String,
        /// The object's namespace. The default is the deployment's.
        namespace: String,
        /// The key. The default is `values.yaml`.
        key: String,
    }

    /// Where the kustomization is.
    struct KustomizeOptions {
        /// The folder in the bundle that holds `kustomization.yaml`.
        dir: String,
    }

    /// How raw manifests vary.
    struct YamlOptions {
        /// Folders under `overlays/` whose files replace or patch the bundle's, in this order.
        overlays: Vec<String>,
    }

    /// Differences to leave alone.
    struct DiffOptions {
        /// Each entry names objects, and the parts of them to leave out of the comparison.
        compare_patches: Vec<ComparePatch>,
    }

    /// Parts of some objects to leave out of the comparison.
    struct ComparePatch {
        /// The objects' group and version.
        api_version: String,
        /// The objects' kind.
        kind: String,
        /// The objects' namespace.
        namespace: String,
        /// The objects' name.
        name: String,
        /// Paths to leave out, as JSON pointers.
        json_pointers: Vec<String>,
        /// A JSON Patch to run on both sides before they are compared.
        operations: Vec<PatchOperation>,
    }

    /// One step of a JSON Patch.
    struct PatchOperation {
        /// The verb, usually `remove`.
        op: String,
        /// Where it acts, as a JSON pointer.
        path: String,
        /// The value, for the verbs that take one.
        value: String,
    }

    /// What readiness does not look at.
    struct IgnoreOptions {
        /// A status condition is ignored when it has all the fields of one entry.
        conditions: Vec<StringMap>,
    }
}

impl DeploymentOptions {
    /// The namespace that is created for the deployment, and that objects without one go to.
    pub fn release_namespace(&self) -> &str {
        [&self.namespace, &self.default_namespace]
            .into_iter()
            .find(|name| !name.is_empty())
            .map_or("default", |name| name)
    }

    pub fn is_wired(&self) -> bool {
        !self.imports.is_empty() || !self.exports.is_empty()
    }

    /// Without the values of literals and defaults, which only those may see who may see Helm values.
    pub fn hide_imported_values(&mut self) {
        for import in &mut self.imports {
            let values = import.from.iter_mut().flat_map(|from| &mut from.value).chain(&mut import.default);
            values.for_each(|value| value.0 = "(hidden)".into());
        }
    }

    /// What a chart sees as `.Release.Name`.
    pub fn release_name(&self, bundle: &str) -> String {
        names::release(&self.helm.release_name, bundle)
    }
}
