//! Reads directories into Bundles.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use pinnace_crds::{
    Bundle, BundleResource, BundleSpec, CustomizationMode, HelmOptions, MAX_CONTENT_BYTES, MAX_FILES,
    ObjectMeta, Target, TargetMatch, names,
};

use crate::bases::Bases;
use crate::charts::Charts;
use crate::discover::{discover, fleet_file_in};
use crate::fetch::address;
use crate::files::{Contents, Repository, too_many_files};
use crate::fleet_file::FleetFile;
use crate::targeting::append_targets;
use crate::{Fetcher, values_files, variants};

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
    pub directory: PathBuf,
    /// Neither the caller nor `fleet.yaml` said where it goes.
    pub has_default_targets: bool,
}

pub struct Reader {
    /// These stand for a GitRepo's. Without any, bundles go to the ClusterGroup `default`.
    pub targets: Vec<TargetMatch>,
    pub fetcher: Fetcher,
    pub warnings: Vec<String>,
}

fn repository_of(directory: &Path) -> Result<Repository, ReadError> {
    let repository = Repository::around(directory)?;
    if directory.is_dir() { Ok(repository) } else { Err(ReadError::at(directory, "this is not a directory")) }
}

impl Reader {
    /// Every bundle at or below the directory. `name` is for the directory itself, and starts the others' names.
    pub fn read_all(&mut self, name: &str, directory: &Path) -> Result<Vec<Built>, ReadError> {
        let (repository, mut found, mut taken) = (repository_of(directory)?, Vec::new(), HashMap::new());
        let mut paths = discover(&repository, directory)?;
        // So that a directory of JSON alone still deploys.
        paths.extend(paths.is_empty().then(String::new));
        for path in paths {
            let built = match path.as_str() {
                "" => self.read(&repository, name, directory),
                path => {
                    self.read(&repository, &names::bundle(&format!("{name}/{path}")), &directory.join(path))
                }
            }?;
            let name = &built.bundle.metadata.name;
            if let Some(other) = taken.insert(name.clone(), built.directory.clone()) {
                let message = format!(
                    "its bundle and that of {} would both be named {name}; set name in one fleet.yaml",
                    other.display()
                );
                return Err(ReadError::at(&built.directory, message));
            }
            found.push(built);
        }
        Ok(found)
    }

    /// The bundle of the directory itself.
    pub fn read_one(&mut self, name: &str, directory: &Path) -> Result<Built, ReadError> {
        self.read(&repository_of(directory)?, name, directory)
    }

    fn read(&mut self, repository: &Repository, name: &str, directory: &Path) -> Result<Built, ReadError> {
        let mut budget = MAX_CONTENT_BYTES;
        let mut file = match fleet_file_in(directory) {
            Some(path) => FleetFile::parse(&repository.read(&path, &mut budget)?, &path, &mut self.warnings)?,
            None => FleetFile::default(),
        };
        let has_default_targets = file.override_targets.is_none() && self.targets.is_empty();
        let own_targets = file.override_targets.take();
        let mut bundle = describe(file, name);
        let ordinary = self.ordinary_targets(own_targets, &bundle.spec, directory);

        let mut contents =
            Contents { files: repository.collect(directory, &mut budget, &mut self.warnings)?, budget };
        contents.files.remove("fleet.yaml");
        values_files::fold(&mut bundle.spec, repository, directory, &mut contents, &mut self.warnings)?;
        self.bring_outside_files(&bundle.spec, repository, directory, &mut contents)?;
        if contents.files.len() > MAX_FILES {
            return Err(too_many_files(directory));
        }
        bundle.spec.resources =
            contents.files.into_iter().map(|(name, bytes)| BundleResource::new(name, bytes)).collect();
        append_targets(&mut bundle.spec, ordinary);
        Ok(Built { bundle, directory: directory.into(), has_default_targets })
    }

    fn ordinary_targets(
        &mut self,
        own: Option<Vec<TargetMatch>>,
        spec: &BundleSpec,
        directory: &Path,
    ) -> Vec<TargetMatch> {
        if own.is_some() && !self.targets.is_empty() {
            let place = directory.display();
            self.warnings
                .push(format!("{place}: its overrideTargets take the place of the targets that were given"));
        }
        // As under Fleet, an empty override leaves the customizations to select clusters.
        let is_complete = own.is_some() && !spec.targets.is_empty();
        let mut targets = own.unwrap_or_else(|| self.targets.clone());
        if targets.is_empty() && !is_complete {
            targets.push(TargetMatch {
                name: "default".into(),
                cluster_group: "default".into(),
                ..TargetMatch::default()
            });
        }
        targets
    }

    fn bring_outside_files(
        &mut self,
        spec: &BundleSpec,
        repository: &Repository,
        directory: &Path,
        contents: &mut Contents,
    ) -> Result<(), ReadError> {
        let variants = variants(spec);
        let (mut charts, mut missing) = (
            Charts { repository, directory, fetcher: &mut self.fetcher, contents, dependencies: 0 },
            Vec::new(),
        );
        for helm in variants.iter().map(|options| &options.helm) {
            if !charts.bring(helm)? {
                let why = match address::shown(&helm.chart).as_str() {
                    "" => "helm.repo needs a helm.chart".into(),
                    chart => format!(
                        "helm.chart {chart:?} is neither a path that exists, nor a URL, nor a name in helm.repo"
                    ),
                };
                missing.push(ReadError::at(directory, why));
            }
        }
        // The bundle's own options may be a mere start, which the customizations complete.
        let is_hopeless = missing.len() == variants.len();
        match missing.pop() {
            Some(error) if is_hopeless => return Err(error),
            error => {
                self.warnings.extend(error.map(|error| format!("{error}, so it fails on some clusters")))
            }
        }
        let mut bases = Bases::new(&mut self.fetcher, contents);
        variants.iter().try_for_each(|options| bases.bring(repository, directory, &options.kustomize.dir))
    }
}

/// The Bundle, as yet without files and ordinary targets.
fn describe(file: FleetFile, name: &str) -> Bundle {
    let mut targets: Vec<Target> = file.targets.into_iter().chain(file.target_customizations).collect();
    for (index, target) in
        targets.iter_mut().enumerate().filter(|(_, target)| target.criteria.name.is_empty())
    {
        target.criteria.name = format!("target{index:03}");
    }
    // As under Fleet, one that says anything of Helm names a whole chart, so no mix of several needs fetching.
    let own = &file.options.helm;
    for helm in targets.iter_mut().map(|target| &mut target.options.helm) {
        if file.target_customization_mode == CustomizationMode::AllMatches && *helm != HelmOptions::default()
        {
            let fields = [
                (&mut helm.chart, &own.chart),
                (&mut helm.repo, &own.repo),
                (&mut helm.version, &own.version),
            ];
            fields
                .into_iter()
                .filter(|(field, _)| field.is_empty())
                .for_each(|(field, own)| field.clone_from(own));
        }
    }
    let name = if file.name.is_empty() { name.into() } else { file.name };
    Bundle {
        metadata: ObjectMeta {
            name,
            labels: file.labels,
            annotations: file.annotations,
            ..ObjectMeta::default()
        },
        spec: BundleSpec {
            options: file.options,
            targets,
            target_customization_mode: file.target_customization_mode,
            paused: file.paused,
            rollout_strategy: file.rollout_strategy,
            depends_on: file.depends_on,
            ..BundleSpec::default()
        },
        ..Bundle::default()
    }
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

    fn reader() -> Reader {
        Reader { targets: Vec::new(), fetcher: Fetcher::default(), warnings: Vec::new() }
    }

    fn read(directory: &Path) -> Result<BundleSpec, ReadError> {
        reader().read_one("x", directory).map(|built| built.bundle.spec)
    }

    fn names_in(directory: &Path) -> Result<Vec<String>, ReadError> {
        Ok(reader()
            .read_all("repo", directory)?
            .into_iter()
            .map(|built| built.bundle.metadata.name)
            .collect())
    }

    #[test]
    fn each_fleet_file_makes_a_bundle_and_so_does_yaml_outside_them() {
        let root = folder(&[
            (".git/x/fleet.yaml", ""),
            (".github/ci.yaml", ""),
            ("data.json", ""),
            ("My_App/fleet.yml", ""),
            ("a/fleet.yaml", ""),
            ("a/fleet.yml", "name: loses"),
            ("a/deep/er/fleet.yaml", ""),
            ("b/fleet.yaml", "name: own.name"),
        ]);
        symlink("a", root.path().join("alias")).unwrap();
        let nested = ["repo-my-app-cbd268eb", "repo-a", "repo-a-deep-er", "own.name"];
        assert_eq!(names_in(root.path()).unwrap(), nested);
        std::fs::write(root.path().join("loose.yml"), "").unwrap();
        assert_eq!(names_in(root.path()).unwrap(), [&["repo"][..], &nested].concat());
        std::fs::write(root.path().join("b/fleet.yaml"), "name: repo-a").unwrap();
        assert!(names_in(root.path()).unwrap_err().0.contains("would both be named repo-a"));
    }

    #[test]
    fn a_linked_bundle_counts_and_a_broken_link_to_one_is_no_removal() {
        let root = folder(&[(".git/HEAD", ""), ("lib/app/fleet.yaml", ""), ("site/own/fleet.yaml", "")]);
        symlink("../lib/app", root.path().join("site/app")).unwrap();
        symlink("../lib/app", root.path().join("site/twin")).unwrap();
        symlink("/", root.path().join("site/result")).unwrap();
        std::fs::write(root.path().join("site/.fleetignore"), "result").unwrap();
        assert_eq!(names_in(&root.path().join("site")).unwrap(), ["repo-app", "repo-own", "repo-twin"]);
        std::fs::rename(root.path().join("lib/app"), root.path().join("lib/moved")).unwrap();
        assert!(names_in(&root.path().join("site")).unwrap_err().0.contains("leads nowhere"));
    }

    #[test]
    fn a_submodule_that_is_not_checked_out_is_no_removal() {
        let root = folder(&[
            (".git/HEAD", ""),
            (".gitmodules", "[submodule \"db\"]\n\tpath = app/db\n"),
            ("app/fleet.yaml", ""),
        ]);
        std::fs::create_dir(root.path().join("app/db")).unwrap();
        assert!(names_in(root.path()).unwrap_err().0.contains("git submodule update --init"));
        std::fs::write(root.path().join("app/db/fleet.yaml"), "").unwrap();
        assert_eq!(names_in(root.path()).unwrap(), ["repo-app", "repo-app-db"]);
    }

    #[test]
    fn override_targets_replace_the_given_ones_even_when_empty() {
        let targets = |fleet: &str| {
            let mut reader = Reader {
                targets: vec![TargetMatch { cluster_name: "given".into(), ..Default::default() }],
                ..reader()
            };
            let spec = reader
                .read_one("x", folder(&[("fleet.yaml", fleet)]).path())
                .map_err(|error| error.0)?
                .bundle
                .spec;
            Ok::<_, String>(
                crate::ordinary_targets(&spec)
                    .map(|it| format!("{}{}", it.criteria.cluster_name, it.criteria.cluster_group))
                    .collect::<String>(),
            )
        };
        assert_eq!(targets("").unwrap(), "given");
        assert_eq!(targets("overrideTargets: [{clusterName: own}]").unwrap(), "own");
        assert_eq!(targets("overrideTargets: []").unwrap(), "default");
        assert_eq!(
            targets("overrideTargets: []\ntargetCustomizations: [{clusterName: custom}]").unwrap(),
            "custom"
        );
        assert!(
            targets("overrideTargets: [{clusterNam: own}]")
                .unwrap_err()
                .contains("matches no cluster; did you mean")
        );
    }

    #[test]
    fn dependencies_that_multiply_are_refused() {
        let chart = |next: usize| {
            let entries = (0..8)
                .map(|n| format!("{{name: c{next}, version: '>={n}', repository: 'file://../c{next}'}},"));
            format!("dependencies: [{}]", entries.filter(|_| next < 9).collect::<String>())
        };
        let files: Vec<_> = (0..9).map(|n| (format!("c{n}/Chart.yaml"), chart(n + 1))).collect();
        let root = folder(
            &files
                .iter()
                .map(|(name, text)| (name.as_str(), text.as_str()))
                .chain([(".git/HEAD", "")])
                .collect::<Vec<_>>(),
        );
        assert!(read(&root.path().join("c0")).unwrap_err().0.contains("at most 200 dependencies"));
    }

    #[test]
    fn values_files_beat_inline_values_and_leave_the_bundle() {
        let fleet = "helm: {values: {a: 0, b: 0, c: 0}, valuesFiles: [../common.yaml, ./own.yaml]}\n\
            targetCustomizations: [{helm: {values: {d: 0, e: 0}, valuesFiles: [prod/values.yaml]}}]";
        let root = folder(&[
            (".git/config", ""),
            ("common.yaml", "{b: 1, c: 1}"),
            ("app/fleet.yaml", fleet),
            ("app/own.yaml", "c: 2"),
            ("app/prod/values.yaml", "e: 3"),
            ("app/Chart.yaml", ""),
            ("app/values.yaml", ""),
        ]);
        let spec = read(&root.path().join("app")).unwrap();
        let values =
            serde_json::to_value(crate::merge(&spec.options, &spec.targets[0].options).helm).unwrap();
        assert_eq!(values, serde_json::json!({"values": {"a": 0, "b": 1, "c": 2, "d": 0, "e": 3}}));
        assert_eq!(
            spec.resources.iter().map(|file| &file.name).collect::<Vec<_>>(),
            ["Chart.yaml", "values.yaml"]
        );
    }

    #[test]
    fn no_option_leads_out_of_the_repository() {
        let root =
            folder(&[("repo/.git/config", "a: 1"), ("out/Chart.yaml", ""), ("out/kustomization.yaml", "")]);
        let absolute = format!("helm: {{chart: {}}}", root.path().join("out").display());
        for (name, text, expected) in [
            ("fleet.yaml", "helm: {valuesFiles: [../out/Chart.yaml]}", "leads out of"),
            ("fleet.yaml", "helm: {valuesFiles: [.git/config]}", "leads into .git"),
            ("fleet.yaml", "helm: {chart: ../out}", "leads out of"),
            ("fleet.yaml", &absolute, "neither a path that exists"),
            ("fleet.yaml", "helm: {chart: typo}", "neither a path that exists"),
            ("fleet.yaml", "kustomize: {dir: ../out}", "leads out of"),
            ("kustomization.yaml", "resources: [../out]", "leads out of"),
            ("kustomization.yaml", "resources: ['file:///out']", "only HTTP and git"),
            ("Chart.yaml", "dependencies: [{name: d, repository: 'file://../out'}]", "leads out of"),
        ] {
            let path = root.path().join("repo").join(name);
            std::fs::write(&path, text).unwrap();
            let error = read(&root.path().join("repo")).unwrap_err();
            assert!(error.0.contains(expected), "{text}: {error}");
            std::fs::remove_file(path).unwrap();
        }
    }

    #[test]
    fn hidden_and_ignored_files_stay_out() {
        let names = ["fleet.yaml", "z.yaml", ".hidden/a.yaml", "a/skip.yaml", "a/keep.yaml", "skip.yaml"]
            .map(|name| (name, ""));
        let folder = folder(&[&names[..], &[("a/.fleetignore", "skip.*")]].concat());
        symlink("nowhere", folder.path().join(".#editor-lock.yaml")).unwrap();
        let resources = read(folder.path()).unwrap().resources;
        assert_eq!(
            resources.iter().map(|file| &file.name).collect::<Vec<_>>(),
            ["a/keep.yaml", "skip.yaml", "z.yaml"]
        );
    }

    #[test]
    fn keys_match_in_any_case_and_a_misspelt_one_gets_a_hint() {
        let folder = folder(&[("fleet.yaml", "defaultnamespace: shop\ntargetCustomisations: []\n")]);
        let mut reader = reader();
        let built = reader.read_one("x", folder.path()).unwrap();
        assert_eq!(built.bundle.spec.options.default_namespace, "shop");
        assert!(reader.warnings[0].ends_with(
            r#"fleet.yaml:2: unknown key "targetCustomisations"; did you mean "targetCustomizations"?"#
        ));
    }

    #[test]
    fn what_will_not_do_as_it_seems_gets_a_warning() {
        let fleet = "targets:\n- clusterSelector: {env: lab}\nhelm:\n  version: 1.10\n  timeout: 5\n";
        let (folder, mut reader) =
            (folder(&[("fleet.yaml", fleet), (".fleetignore", "*.md\ndocs/\n")]), reader());
        reader.read_one("x", folder.path()).unwrap();
        let expected = [
            "2: unknown key \"env\", and without it the selector",
            "4: the version is read as a number",
            "did you mean \"timeoutSeconds\"",
            ".fleetignore:2: ",
        ];
        assert_eq!(reader.warnings.len(), expected.len());
        assert!(
            reader.warnings.iter().zip(expected).all(|(warning, part)| warning.contains(part)),
            "{:?}",
            reader.warnings
        );
    }

    #[test]
    fn a_wrong_value_names_its_line() {
        for (text, expected) in [
            ("paused: false\nkeepResources: maybe\n", "fleet.yaml:2: keepResources: must be true or false"),
            (
                "targets:\n- doNotDeploy: true\n  clusterSelector: {env: lab}\n",
                "fleet.yaml:3: unknown key \"env\", and without it doNotDeploy",
            ),
            (
                "helm:\n  valuesFrom:\n  - secretKeyRef:\n    name: a\n",
                "fleet.yaml:3: helm.valuesFrom[0]: needs a",
            ),
            (
                "helm:\n  releaseName: ${ .ClusterName }\n",
                "fleet.yaml:2: helm.releaseName: only Helm values are templated",
            ),
            ("helm: {valuesFiles: [absent.yaml]}", "helm.valuesFiles: "),
            ("targets:\n- name: a\n  namespace: Not_One\n", "fleet.yaml:3: targets[0].namespace"),
        ] {
            let error = read(folder(&[("fleet.yaml", text)]).path()).unwrap_err();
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
        assert_eq!(read(&app).unwrap().resources[0].content, "a: 1");
        for (target, expected) in
            [("../../private", "leads out of"), ("gone", "leads nowhere"), (".", "loop")]
        {
            symlink(target, app.join("bad")).unwrap();
            assert!(read(&app).unwrap_err().0.contains(expected), "{target}");
            std::fs::remove_file(app.join("bad")).unwrap();
        }
    }
}
