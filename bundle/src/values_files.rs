//! Folds `valuesFiles` into the values, and takes those files out of the bundle.

use std::path::Path;

use pinnace_crds::{AnyObject, BundleSpec};
use pinnace_render::style::CHART_FILE;
use pinnace_render::tree;
use serde_json::Value;

use crate::ReadError;
use crate::files::{Contents, Repository};

pub(crate) fn fold(
    spec: &mut BundleSpec,
    repository: &Repository,
    directory: &Path,
    contents: &mut Contents,
    warnings: &mut Vec<String>,
) -> Result<(), ReadError> {
    let (mut names, mut budget) = (Vec::new(), contents.budget);
    for options in
        [&mut spec.options].into_iter().chain(spec.targets.iter_mut().map(|target| &mut target.options))
    {
        for name in std::mem::take(&mut options.helm.values_files) {
            let name = name.trim_start_matches('/').to_owned();
            let path = directory.join(&name);
            let bytes = repository
                .read(&path, &mut budget)
                .map_err(|why| ReadError(format!("helm.valuesFiles: {why}")))?;
            let documents = pinnace_yaml::read(&bytes);
            let mut documents =
                documents.map_err(|error| ReadError(error.in_file(path.display())))?.into_iter();
            match documents.next().map(|document| document.value) {
                Some(Value::Object(values)) => options.helm.values.merge(AnyObject(values)),
                Some(_) => return Err(ReadError::at(&path, "a values file must be a map")),
                None => {}
            }
            warnings.extend(documents.next().map(|second| {
                format!(
                    "{}:{}: only the first document of a values file is read",
                    path.display(),
                    second.line
                )
            }));
            names.push(name);
        }
    }
    let files = &mut contents.files;
    let listed: Vec<_> = names.iter().filter_map(|name| tree::resolve("", name)).collect();
    for name in listed.iter().map(String::as_str).chain(names.iter().map(|name| tree::split(name).1)) {
        let (folder, file) = tree::split(name);
        // A chart's own defaults stay, since other targets may rely on them.
        let is_defaults = file == "values.yaml" && files.contains_key(&tree::join(folder, CHART_FILE));
        if !is_defaults && files.remove(name).is_some() && !listed.iter().any(|other| other == name) {
            let path = directory.join(name);
            warnings.push(format!(
                "{}: it is left out, since an entry of valuesFiles has the same name",
                path.display()
            ));
        }
    }
    Ok(())
}
