//! Brings a chart into the bundle from wherever it is, with the dependencies that it lacks.

use std::path::{Path, PathBuf};

use pinnace_crds::HelmOptions;
use pinnace_render::style::{self, CHART_FILE};
use pinnace_render::tree::{self, Tree};
use serde_json::Value;

use crate::ReadError;
use crate::fetch::{Fetcher, address};
use crate::files::{Contents, Repository};

const MAX_DEPTH: usize = 16;
const MAX_DEPENDENCIES: usize = 200;

/// Where a chart's folder is on disk, which `file://` dependencies start from.
type Origin = Option<(Repository, PathBuf)>;

pub(crate) struct Charts<'a> {
    pub repository: &'a Repository,
    pub directory: &'a Path,
    pub fetcher: &'a mut Fetcher,
    pub contents: &'a mut Contents,
    /// How many have been fetched.
    pub dependencies: usize,
}

impl Charts<'_> {
    /// Returns false if the options name a chart that is neither a path nor an address.
    pub(crate) fn bring(&mut self, helm: &HelmOptions) -> Result<bool, ReadError> {
        let fetched = style::fetched_chart_folder(helm);
        let origin = match style::chart_folder(&self.contents.files, helm) {
            Some(folder) if folder.starts_with(&fetched) => return Ok(true),
            Some(folder) => Some((self.repository.clone(), self.directory.join(folder))),
            None if !style::names_a_chart(helm) => return Ok(true),
            None => {
                let name = address::shown(if helm.chart.is_empty() { &helm.repo } else { &helm.chart });
                let failed = |why: String| {
                    ReadError::at(self.directory, format!("cannot get the chart {name}: {why}"))
                };
                let Some((files, origin)) = self.get(helm).map_err(failed)? else { return Ok(false) };
                self.store(&fetched, files).map_err(failed)?;
                origin
            }
        };
        if let Some(folder) = style::chart_folder(&self.contents.files, helm)
            && helm.disable_dependency_update != Some(true)
        {
            self.complete(&folder, origin, 0).map_err(|why| ReadError::at(self.directory, why))?;
        }
        Ok(true)
    }

    fn get(&mut self, helm: &HelmOptions) -> Result<Option<(Tree, Origin)>, String> {
        let HelmOptions { chart, repo, version, .. } = helm;
        let (budget, path) = (&mut self.contents.budget, self.directory.join(chart.trim_start_matches('/')));
        let archive = if address::is_oci(repo) {
            // Fleet reads `repo` as the chart's whole address. With `chart` beside it, people also mean its parent.
            self.fetcher.chart(repo, "", version).or_else(|why| {
                if chart.is_empty() { Err(why) } else { self.fetcher.chart(repo, chart, version) }
            })?
        } else if !repo.is_empty() && !chart.is_empty() {
            self.fetcher.chart(repo, chart, version)?
        } else if !repo.is_empty() {
            return Ok(None);
        } else if address::is_oci(chart) {
            self.fetcher.chart(chart, "", version)?
        } else if path.is_dir() {
            let repository = self.repository.clone();
            return self.read_folder(repository, path).map(Some);
        } else if path.symlink_metadata().is_ok() {
            self.repository.read(&path, budget).map_err(|error| error.0)?
        } else if let Some(source) = address::Git::named_by(chart) {
            let (repository, path) = self.fetcher.chart_in_git(&source)?;
            return self.read_folder(repository, path).map(Some);
        } else if address::is_http(chart) {
            let (url, inner) = address::split_folder(chart);
            let files = pinnace_render::archive::unpack(&self.fetcher.archive(&url)?, budget)?;
            let files = tree::below(&files, &inner).map(|(name, bytes)| (name.to_owned(), bytes.clone()));
            return Ok(Some((files.collect(), None)));
        } else {
            return Ok(None);
        };
        Ok(Some((pinnace_render::archive::unpack(&archive, budget)?, None)))
    }

    fn read_folder(&mut self, repository: Repository, path: PathBuf) -> Result<(Tree, Origin), String> {
        let files = repository.collect(&path, &mut self.contents.budget).map_err(|error| error.0)?.files;
        let inner = style::chart_in(&files, "").unwrap_or_default();
        Ok((files, Some((repository, path.join(inner)))))
    }

    /// Puts the chart that these files hold at `folder`.
    fn store(&mut self, folder: &str, files: Tree) -> Result<(), String> {
        let root = style::chart_in(&files, "").ok_or(format!("it has no {CHART_FILE}"))?;
        for (name, bytes) in tree::below(&files, &root).filter(|(name, _)| !name.starts_with('.')) {
            self.contents.files.insert(tree::join(folder, name), bytes.clone());
        }
        Ok(())
    }

    /// Fetches what the chart at `folder` lacks, and does the same for its subcharts.
    fn complete(&mut self, folder: &str, origin: Origin, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("the chart's dependencies are nested over {MAX_DEPTH} deep, or in a circle"));
        }
        let subcharts = tree::join(folder, "charts");
        let (mut present, mut archives) = (Vec::new(), Vec::new());
        for (name, _) in tree::below(&self.contents.files, &subcharts) {
            match name.split_once('/') {
                Some((inner, CHART_FILE)) => present.push(inner.to_owned()),
                None => archives.extend(name.strip_suffix(".tgz").map(String::from)),
                Some(_) => {}
            }
        }
        let names: Vec<_> = present
            .iter()
            .map(|inner| self.read(&subcharts, &tree::join(inner, CHART_FILE))["name"].take())
            .collect();
        for inner in present {
            let origin =
                origin.clone().map(|(repository, path)| (repository, path.join("charts").join(&inner)));
            self.complete(&tree::join(&subcharts, &inner), origin, depth + 1)?;
        }
        for Dependency { name, repository, version } in self.dependencies(folder) {
            let is_packed = |file: &String| {
                let rest =
                    file.strip_prefix(&name).map(|rest| rest.strip_prefix("-v").or(rest.strip_prefix('-')));
                *file == name
                    || rest.flatten().is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit()))
            };
            let place = format!("{subcharts}/{}", pinnace_crds::names::bundle(&format!("{name}/{version}")));
            let is_there = names.iter().any(|other| *other == name)
                || archives.iter().any(is_packed)
                || self.contents.files.contains_key(&tree::join(&place, CHART_FILE));
            if is_there || repository.is_empty() {
                continue;
            }
            self.dependencies += 1;
            if self.dependencies > MAX_DEPENDENCIES {
                return Err(format!("at most {MAX_DEPENDENCIES} dependencies are fetched for a bundle"));
            }
            let failed = |why: String| format!("cannot get the chart's dependency {name}: {why}");
            let (files, origin) = match (repository.strip_prefix("file://"), origin.clone()) {
                (Some(relative), Some((repository, path))) => {
                    self.read_folder(repository, path.join(relative))
                }
                (Some(_), None) => Err("a chart from an archive cannot depend on a folder".into()),
                (None, _) => self.fetcher.chart(&repository, &name, &version).and_then(|archive| {
                    Ok((pinnace_render::archive::unpack(&archive, &mut self.contents.budget)?, None))
                }),
            }
            .map_err(failed)?;
            self.store(&place, files).map_err(failed)?;
            self.complete(&place, origin, depth + 1)?;
        }
        Ok(())
    }

    /// Null if it is missing or no YAML map, which Helm will have its own words for.
    fn read(&self, folder: &str, name: &str) -> Value {
        let read = self
            .contents
            .files
            .get(&tree::join(folder, name))
            .and_then(|bytes| pinnace_yaml::read_one(bytes).ok());
        read.map(|(value, _)| value).filter(Value::is_object).unwrap_or_default()
    }

    /// At the versions of the lock file, where that has them.
    fn dependencies(&self, folder: &str) -> Vec<Dependency> {
        let listed = |names: [&str; 2]| -> Vec<Dependency> {
            let lists = names.map(|name| self.read(folder, name)["dependencies"].take());
            lists.iter().filter_map(Value::as_array).flatten().map(Dependency::of).collect()
        };
        let (mut wanted, locked) =
            (listed([CHART_FILE, "requirements.yaml"]), listed(["Chart.lock", "requirements.lock"]));
        for dependency in &mut wanted {
            let fits = |lock: &&Dependency| {
                (&lock.name, &lock.repository) == (&dependency.name, &dependency.repository)
                    && pinnace_template::satisfies(&lock.version, &dependency.version)
            };
            if let Some(lock) = locked.iter().find(fits) {
                dependency.version = lock.version.clone();
            }
        }
        wanted
    }
}

struct Dependency {
    name: String,
    repository: String,
    version: String,
}

impl Dependency {
    fn of(entry: &Value) -> Self {
        let text = |key: &str| match &entry[key] {
            Value::Number(number) => number.to_string(),
            other => other.as_str().unwrap_or_default().into(),
        };
        Self { name: text("name"), repository: text("repository"), version: text("version") }
    }
}
