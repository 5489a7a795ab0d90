//! Runs `kustomize build`, once it is sure that nothing leads out of the bundle.
//!
//! Each file that names others is written anew from what we read of it, so Kustomize cannot read it otherwise.

use std::collections::HashSet;

use pinnace_yaml::{Budget, MAX_ALIAS_BYTES};
use serde_json::Value;

use crate::kustomization::{self, MAX_DEPTH, Reference};
use crate::scratch::Scratch;
use crate::tree::{self, Tree};
use crate::{Error, Object, Render, manifests, style};

/// What a kustomization calls Helm's output.
const HELM_OUTPUT: &str = "fleet-manifests.yaml";
const COPY: &str = "bundle";

pub(crate) fn build(
    scratch: &Scratch,
    files: &Tree,
    folder: &str,
    from_helm: Option<Vec<Object>>,
    budget: &mut Budget,
    render: &mut Render,
) -> Result<(), Error> {
    let used = files.iter().filter(|(name, _)| !name.starts_with(".chart/"));
    let mut files: Tree = used.map(|(name, bytes)| (name.clone(), bytes.clone())).collect();
    let source = kustomization::file_in(&files, folder).unwrap_or_default();
    files.entry(tree::join(folder, HELM_OUTPUT)).or_default();
    if let Some(objects) = from_helm {
        let mut top = read(&files, &source, &mut budget.clone())?;
        let mut resources = top["resources"].as_array().cloned().unwrap_or_default();
        let is_output = |entry: &Value| {
            entry.as_str().and_then(|path| tree::resolve("", path)).as_deref() == Some(HELM_OUTPUT)
        };
        if !resources.iter().any(is_output) {
            resources.insert(0, HELM_OUTPUT.into());
        }
        top["resources"] = resources.into();
        let output: String =
            objects.iter().map(|object| format!("---\n{}", pinnace_yaml::write(&object.value))).collect();
        files.extend([
            (source.clone(), pinnace_yaml::write(&top).into()),
            (tree::join(folder, HELM_OUTPUT), output.into()),
        ]);
    }
    scratch.write_all(COPY, &files)?;
    let mut check =
        Check { scratch, files: &files, done: HashSet::new(), budget: budget.clone(), plugin_bytes: 0 };
    let output = check.build(folder, 0)?;
    manifests::read_output_within(&source, &output, budget, render)
}

fn read(files: &Tree, name: &str, budget: &mut Budget) -> Result<Value, Error> {
    let bytes = files.get(name).map_or(&[][..], Vec::as_slice);
    kustomization::read(name, bytes, budget).map_err(Error::Invalid)
}

struct Check<'a> {
    scratch: &'a Scratch,
    files: &'a Tree,
    /// The kustomizations that have been written anew.
    done: HashSet<String>,
    budget: Budget,
    /// The size of the plugins' configurations that have been written into them.
    plugin_bytes: usize,
}

impl Check<'_> {
    fn build(&mut self, folder: &str, depth: usize) -> Result<Vec<u8>, Error> {
        self.folder(folder, depth)?;
        let mut tool = self.scratch.tool("kustomize")?;
        tool.command.arg("build").arg(self.scratch.path(COPY).join(folder));
        Ok(self.scratch.run(tool, &[], COPY)?.bytes)
    }

    fn folder(&mut self, folder: &str, depth: usize) -> Result<(), Error> {
        let Some(name) = kustomization::file_in(self.files, folder) else { return Ok(()) };
        if depth > MAX_DEPTH {
            return Err(Error::Invalid(format!(
                "{name}: kustomizations are nested over {MAX_DEPTH} deep, or in a circle"
            )));
        } else if self.done.contains(&name) {
            return Ok(());
        }
        let mut content = read(self.files, &name, &mut self.budget)?;
        kustomization::each_reference(&mut content, &mut |reference, path| {
            self.follow(&name, reference, path, depth)
        })?;
        self.done.insert(name.clone());
        self.scratch.write(COPY, &name, pinnace_yaml::write(&content).as_bytes())
    }

    fn follow(
        &mut self,
        from: &str,
        reference: Reference,
        path: &mut String,
        depth: usize,
    ) -> Result<(), Error> {
        let refuse = |why: &str| Error::Invalid(format!("{from}: {:?} {why}", style::shown(path)));
        if kustomization::is_remote(path) {
            return Err(refuse("is remote; it is fetched only when pinnace apply reads a directory"));
        }
        let target =
            tree::resolve(tree::split(from).0, path).ok_or_else(|| refuse("leads out of the bundle"))?;
        let is_folder = kustomization::file_in(self.files, &target).is_some();
        match (reference, self.files.get(&target)) {
            (Reference::Plugin, Some(bytes)) => {
                let unreadable = refuse("is not YAML");
                *path = self.plugins(from, bytes, depth)?.ok_or(unreadable)?;
            }
            (Reference::Resource | Reference::Patch, Some(bytes)) if !self.done.contains(&target) => {
                let mut cleaned = bytes.clone();
                tree::clean(&mut cleaned);
                if cleaned != *bytes {
                    self.scratch.write(COPY, &target, &cleaned)?;
                }
            }
            (_, Some(_)) => {}
            (Reference::Resource, None) if is_folder => self.folder(&target, depth + 1)?,
            // Only the output says what these configurations name.
            (Reference::Plugin, None) if is_folder => {
                let unreadable = refuse("does not build to YAML");
                let built = self.build(&target, depth + 1)?;
                *path = self.plugins(from, &built, depth)?.ok_or(unreadable)?;
            }
            (_, None) if target.split('/').any(|part| part.starts_with('.')) => {
                return Err(refuse("is not in the bundle, which leaves out names that start with a dot"));
            }
            (Reference::Resource | Reference::Plugin, None) => {
                return Err(refuse("is neither a file of the bundle nor a folder with a kustomization"));
            }
            (_, None) => {}
        }
        Ok(())
    }

    /// The checked configurations, to stand in place of the path to them.
    fn plugins(&mut self, from: &str, configurations: &[u8], depth: usize) -> Result<Option<String>, Error> {
        let edited = kustomization::each_plugin_file(configurations, &mut |reference, path| {
            self.follow(from, reference, path, depth)
        })?;

        self.plugin_bytes += edited.as_ref().map_or(0, String::len);
        if self.plugin_bytes > MAX_ALIAS_BYTES {
            let limit = MAX_ALIAS_BYTES >> 20;
            return Err(Error::Invalid(format!("{from}: the plugins' configurations take over {limit} MiB")));
        }
        Ok(edited)
    }
}
