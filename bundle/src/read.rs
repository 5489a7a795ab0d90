//! Reads a directory into a Bundle.

use std::fmt::Display;
use std::path::Path;

use pinnace_crds::{Bundle, BundleSpec, MAX_CONTENT_BYTES, ObjectMeta, Target, TargetMatch};

use crate::files::Repository;
use crate::fleet_file::FleetFile;
use crate::targeting::append_targets;

/// Starts with the file, and the line where there is one.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ReadError(pub(crate) String);

impl ReadError {
    pub(crate) fn at(path: &Path, message: impl Display) -> Self {
        Self(format!("{}: {message}", path.display()))
    }

    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::at(path, error)
    }
}

#[derive(Debug)]
pub struct Built {
    pub bundle: Bundle,
    pub warnings: Vec<String>,
    /// Neither the caller nor `fleet.yaml` said where it goes.
    pub has_default_targets: bool,
}

/// `targets` stand for a GitRepo's. Without any, the bundle goes to the ClusterGroup `default`.
pub fn read(name: &str, directory: &Path, targets: &[TargetMatch]) -> Result<Built, ReadError> {
    let repository = Repository::around(directory)?;
    if !directory.is_dir() {
        return Err(ReadError::at(directory, "this is not a directory"));
    }
    let (mut warnings, mut budget) = (Vec::new(), MAX_CONTENT_BYTES as u64);
    let fleet_path = ["fleet.yaml", "fleet.yml"]
        .map(|name| directory.join(name))
        .into_iter()
        .find(|path| path.symlink_metadata().is_ok());
    let file = match fleet_path {
        Some(path) => FleetFile::parse(&repository.read(&path, &mut budget)?, &path, &mut warnings)?,
        None => FleetFile::default(),
    };
    let mut resources = repository.collect(directory, &mut budget)?;
    resources.retain(|resource| resource.name != "fleet.yaml");
    for nested in resources
        .iter()
        .filter(|file| file.name.ends_with("/fleet.yaml") || file.name.ends_with("/fleet.yml"))
    {
        let path = directory.join(&nested.name);
        warnings.push(format!(
            "{}: nested bundles are not supported yet; apply that directory under a name of its own",
            path.display()
        ));
    }

    let has_default_targets = file.override_targets.is_empty() && targets.is_empty();
    let ordinary = match (file.override_targets, targets) {
        (own, _) if !own.is_empty() => {
            if !targets.is_empty() {
                warnings.push(
                    "overrideTargets in fleet.yaml takes the place of the targets that were given".into(),
                );
            }
            own
        }
        (_, []) => vec![TargetMatch {
            name: "default".into(),
            cluster_group: "default".into(),
            ..TargetMatch::default()
        }],
        (_, targets) => targets.to_vec(),
    };
    let mut targets: Vec<Target> = file.targets.into_iter().chain(file.target_customizations).collect();
    for (index, target) in
        targets.iter_mut().enumerate().filter(|(_, target)| target.criteria.name.is_empty())
    {
        target.criteria.name = format!("target{index:03}");
    }

    let name = if file.name.is_empty() { name.into() } else { file.name };
    let mut bundle = Bundle {
        metadata: ObjectMeta {
            name,
            labels: file.labels,
            annotations: file.annotations,
            ..ObjectMeta::default()
        },
        spec: BundleSpec {
            options: file.options,
            resources,
            targets,
            target_restrictions: Vec::new(),
            paused: file.paused,
            rollout_strategy: file.rollout_strategy,
            depends_on: file.depends_on,
        },
        ..Bundle::default()
    };
    append_targets(&mut bundle.spec, ordinary);
    Ok(Built { bundle, warnings, has_default_targets })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use tempfile::TempDir;

    use super::*;

    fn folder(files: &[(&str, &str)]) -> TempDir {
        let folder = TempDir::new().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        folder
    }

    #[test]
    fn hidden_and_ignored_files_stay_out() {
        let names = ["fleet.yaml", "z.yaml", ".hidden/a.yaml", "a/skip.yaml", "a/keep.yaml", "skip.yaml"]
            .map(|name| (name, ""));
        let folder = folder(&[&names[..], &[("a/.fleetignore", "skip.*")]].concat());
        symlink("nowhere", folder.path().join(".#editor-lock.yaml")).unwrap();
        let resources = read("x", folder.path(), &[]).unwrap().bundle.spec.resources;
        assert_eq!(
            resources.iter().map(|file| &file.name).collect::<Vec<_>>(),
            ["a/keep.yaml", "skip.yaml", "z.yaml"]
        );
    }

    #[test]
    fn keys_match_in_any_case_and_a_misspelt_one_gets_a_hint() {
        let folder = folder(&[("fleet.yaml", "defaultnamespace: shop\ntargetCustomisations: []\n")]);
        let built = read("x", folder.path(), &[]).unwrap();
        assert_eq!(built.bundle.spec.options.default_namespace, "shop");
        assert!(built.warnings[0].ends_with(
            r#"fleet.yaml:2: unknown key "targetCustomisations"; did you mean "targetCustomizations"?"#
        ));
    }

    #[test]
    fn a_wrong_value_names_its_line() {
        for (text, expected) in [
            ("paused: false\nkeepResources: maybe\n", "fleet.yaml:2: keepResources: must be true or false"),
            ("targets:\n- name: a\n  namespace: Not_One\n", "fleet.yaml:3: targets[0].namespace"),
        ] {
            let error = read("x", folder(&[("fleet.yaml", text)]).path(), &[]).unwrap_err();
            assert!(error.0.contains(expected), "{error}");
        }
    }

    #[test]
    fn a_link_may_leave_the_bundle_but_not_the_repository() {
        let root = folder(&[
            ("repo/.git/HEAD", ""),
            ("repo/shared.yaml", "a: 1"),
            ("repo/app/own.yaml", ""),
            ("private", ""),
        ]);
        let app = root.path().join("repo/app");
        symlink("../shared.yaml", app.join("link.yaml")).unwrap();
        assert_eq!(read("x", &app, &[]).unwrap().bundle.spec.resources[0].content, "a: 1");
        for (target, expected) in
            [("../../private", "leads out of"), ("gone", "leads nowhere"), (".", "loop")]
        {
            symlink(target, app.join("bad")).unwrap();
            assert!(read("x", &app, &[]).unwrap_err().0.contains(expected), "{target}");
            std::fs::remove_file(app.join("bad")).unwrap();
        }
    }
}
