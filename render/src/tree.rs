//! A bundle's files in memory, and paths among them.

use std::collections::BTreeMap;

use pinnace_crds::{BundleResource, MAX_CONTENT_BYTES, MAX_FILES, is_inner_path};

use crate::Error;

/// Contents by path. A folder is a path without a slash at its end, and the root is the empty one.
pub type Tree = BTreeMap<String, Vec<u8>>;

/// A file without a name is a manifest, and is named by its place.
pub fn name_unnamed(resources: &mut [BundleResource]) {
    for (index, file) in resources.iter_mut().enumerate().filter(|(_, file)| file.name.is_empty()) {
        file.name = format!("manifests/file{index:03}.yaml");
    }
}

pub fn decode(mut resources: Vec<BundleResource>) -> Result<Tree, Error> {
    if resources.len() > MAX_FILES {
        return Err(Error::Invalid(format!("a bundle may have at most {MAX_FILES} files")));
    }
    let mut budget = MAX_CONTENT_BYTES;
    name_unnamed(&mut resources);
    let decode = |file: BundleResource| {
        if !is_inner_path(&file.name) {
            return Err(Error::Invalid(format!("{:?} is not a path inside the bundle", file.name)));
        }
        match file.decode(&mut budget) {
            Ok(bytes) => Ok((file.name.clone(), bytes.into_owned())),
            Err(error) => Err(Error::Invalid(format!("{}: {error}", file.name))),
        }
    };
    resources.into_iter().map(decode).collect()
}

/// Follows a relative path from a folder. None if it is absolute, or passes above the root.
pub fn resolve(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

/// A path's folder and its last part.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The folders that a path lies in, from the outermost on, without the root.
pub fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').filter_map(|(slash, _)| path.get(..slash))
}

/// The files at any depth below a folder, by their paths from there.
pub fn below<'a>(files: &'a Tree, folder: &str) -> impl Iterator<Item = (&'a str, &'a Vec<u8>)> + use<'a> {
    let prefix = join(folder, "");
    files.range(prefix.clone()..).map_while(move |(name, bytes)| Some((name.strip_prefix(&prefix)?, bytes)))
}

/// Turns text that was saved with a byte-order mark, CRLF or as UTF-16 into plain UTF-8, for a tool to read.
pub(crate) fn clean(bytes: &mut Vec<u8>) {
    if let Ok(text) = pinnace_yaml::decode_text(bytes) {
        *bytes = text.replace("\r\n", "\n").into_bytes();
    }
}

#[cfg(test)]
pub(crate) fn of(files: &[(&str, &str)]) -> Tree {
    files.iter().map(|(name, text)| (name.to_string(), text.as_bytes().into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_resolves_outside_the_root() {
        assert_eq!(resolve("a/b", "./../c//d/").as_deref(), Some("a/c/d"));
        assert_eq!(resolve("a", "..").as_deref(), Some(""));
        assert_eq!([resolve("a", "../../a"), resolve("a", "/etc")], [None, None]);
    }

    #[test]
    fn a_resource_cannot_be_named_out_of_the_bundle() {
        for name in ["../x", "/x", "a/../../x", "a\0b", &"a/".repeat(100)] {
            assert!(decode(vec![BundleResource::new(name.into(), Vec::new())]).is_err(), "{name}");
        }
    }
}
