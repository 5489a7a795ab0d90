//! Puts the results of scans where a repository's files have markers for them. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use pinnace_bundle::Amendment;
use pinnace_crds::{GitRepoSpec, ImageScan, MAX_LISTED};
use pinnace_yaml::Editor;
use serde::Serialize;
use serde_json::Value;

const KEY: &str = "$imagescan";

#[derive(Clone, PartialEq, Serialize)]
pub(super) enum Finding {
    Image {
        name: String,
        tag: String,
        digest: String,
    },
    /// It is suspended, or has not run yet.
    Idle,
    /// Why its markers are left as they are.
    Trouble(String),
}

/// By `tagName`.
pub(super) fn findings(scans: &[ImageScan]) -> BTreeMap<String, Finding> {
    let mut all = BTreeMap::new();
    for ImageScan { metadata, spec, status } in scans {
        let failure = status
            .conditions
            .iter()
            .find(|condition| condition.r#type == "ImageScanned" && !condition.holds());
        let finding = match failure {
            _ if spec.suspend || status.observed_generation != metadata.generation => Finding::Idle,
            Some(failure) => {
                Finding::Trouble(format!("ImageScan {} fails: {}", metadata.name, failure.message))
            }
            None => Finding::Image {
                name: status.canonical_image_name.clone(),
                tag: status.latest_tag.clone(),
                digest: status.latest_digest.clone(),
            },
        };
        // Several bundles may well ask for the same.
        let merged = match (all.remove(&spec.tag_name), finding) {
            (Some(one @ Finding::Image { .. }), other @ Finding::Image { .. }) if one != other => {
                Finding::Trouble(format!(
                    "ImageScan {} and another have the tagName {}, and find different images",
                    metadata.name, spec.tag_name
                ))
            }
            (Some(earlier @ (Finding::Trouble(_) | Finding::Idle)), _) => earlier,
            (_, finding) => finding,
        };
        all.insert(spec.tag_name.clone(), merged);
    }
    all
}

pub(super) struct Rewriting {
    spec: GitRepoSpec,
    findings: BTreeMap<String, Finding>,
    /// The names that some marker has.
    marked: BTreeSet<String>,
    pub images: BTreeSet<String>,
    files: Vec<String>,
    slips: Vec<String>,
}

impl Rewriting {
    pub(super) fn new(spec: GitRepoSpec, findings: BTreeMap<String, Finding>) -> Self {
        let (marked, images, files, slips) = Default::default();
        Self { spec, findings, marked, images, files, slips }
    }

    /// All that is not written, and why.
    pub(super) fn troubles(&self) -> Vec<String> {
        let own = self.findings.iter().filter_map(|(name, finding)| match finding {
            Finding::Trouble(why) => Some(why.clone()),
            Finding::Image { .. } if !self.marked.contains(name) => Some(format!(
                "no YAML file under the GitRepo's paths has the comment # {{\"{KEY}\": {name:?}}}"
            )),
            _ => None,
        });
        self.slips.iter().cloned().chain(own).collect()
    }

    fn slip(&mut self, path: &str, line: usize, why: &str) {
        self.slips.extend((self.slips.len() < MAX_LISTED).then(|| format!("{path}:{line}: {why}")));
    }

    /// The value for a marker and the image that it is from, if its scan has any.
    fn value(&mut self, comment: &str) -> Result<Option<(String, String)>, String> {
        let marker: Value = serde_json::from_str(comment).unwrap_or_default();
        let wanted = marker[KEY]
            .as_str()
            .ok_or(format!("write the marker as # {{\"{KEY}\": \"NAME\"}}, and nothing after it"))?;
        let (scan, part) = wanted.split_once(':').unwrap_or((wanted, ""));
        self.marked.insert(scan.into());
        let finding = self
            .findings
            .get(scan)
            .ok_or_else(|| format!("no ImageScan of this GitRepo has the tagName {scan:?}"))?;
        let Finding::Image { name, tag, digest } = finding else { return Ok(None) };
        let image = format!("{name}:{tag}");
        let value = match part {
            "" => image.clone(),
            "name" => name.clone(),
            "tag" => tag.clone(),
            "digest" => format!("{image}@{digest}"),
            _ => return Err(format!("after the name there may be :name, :tag or :digest, and not :{part}")),
        };
        Ok(Some((value, image)))
    }
}

impl Amendment for Rewriting {
    fn begin(&mut self) {
        (self.marked, self.images, self.files, self.slips) = Default::default();
    }

    fn concerns(&self, path: &str) -> bool {
        [".yaml", ".yml"].iter().any(|end| path.to_lowercase().ends_with(end))
            && pinnace_bundle::is_in_scope(&self.spec, path)
    }

    fn rewrite(&mut self, path: &str, bytes: &[u8]) -> Option<Vec<u8>> {
        let text = pinnace_yaml::decode_text(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into());
        text.contains(KEY).then_some(())?;
        let unreadable = |error: pinnace_yaml::Error| {
            self.slip(
                path,
                error.line,
                &format!("its markers are skipped, since it is not YAML: {}", error.message),
            )
        };
        let (mut editor, remarks) = Editor::open(bytes).map_err(unreadable).ok()?;
        let mut is_changed = false;
        // One in a line that is commented out is no marker.
        for remark in
            remarks.iter().filter(|remark| remark.text.split('#').next().is_some_and(|own| own.contains(KEY)))
        {
            match self.value(&remark.text) {
                Err(_) if !remark.follows_a_value() && !remark.text.starts_with('{') => {}
                Err(why) => self.slip(path, remark.line, &why),
                Ok(_) if !remark.follows_a_value() => {
                    self.slip(path, remark.line, "a marker must come right after a value, on its line")
                }
                Ok(Some((value, image))) if editor.set(remark, &value) => {
                    self.images.insert(image);
                    is_changed = true;
                }
                Ok(_) => {}
            }
        }
        self.files.extend(is_changed.then(|| path.to_owned()));
        is_changed.then(|| editor.into_bytes())
    }

    fn describe(&self) -> Result<[String; 3], String> {
        let commit = &self.spec.image_scan_commit;
        let (images, files) = (
            Vec::from_iter(self.images.iter().map(String::as_str)),
            Vec::from_iter(self.files.iter().map(String::as_str)),
        );
        let message = pinnace_bundle::commit_message(commit, &images, &files)
            .map_err(|why| format!("imageScanCommit.messageTemplate: {why}"))?;
        let or = |given: &str, default: &str| {
            if given.trim().is_empty() { default.to_owned() } else { given.into() }
        };
        Ok([or(&commit.author_name, "Pinnace"), or(&commit.author_email, "pinnace@localhost"), message])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn rewriting(scans: &[(&str, &str, bool)]) -> Rewriting {
        let scan = |(name, tag, works): &(&str, &str, bool)| {
            let ready = json!({"type": "ImageScanned", "status": if *works { "True" } else { "False" }, "message": "down"});
            let status = json!({"conditions": [ready], "canonicalImageName": "r.test/a", "latestTag": tag, "latestDigest": "sha256:00"});
            from_value(json!({"metadata": {"name": name}, "spec": {"tagName": name}, "status": status}))
                .unwrap()
        };
        Rewriting::new(GitRepoSpec::default(), findings(&Vec::from_iter(scans.iter().map(scan))))
    }

    #[test]
    fn each_part_is_written_and_a_scan_in_trouble_holds_up_no_other() {
        let mut work = rewriting(&[
            ("a", "1.10", true),
            ("a", "1.10", true),
            ("down", "2", false),
            ("two", "1", true),
            ("two", "2", true),
        ]);
        let file = |values: [&str; 6]| {
            let names = ["a", "a:name", "a:tag", "a:digest", "down", "two"];
            String::from_iter(
                values
                    .iter()
                    .zip(names)
                    .map(|(value, name)| format!("- {value} # {{\"$imagescan\": \"{name}\"}}\n")),
            )
        };
        let new = file(["r.test/a:1.10", "r.test/a", "\"1.10\"", "r.test/a:1.10@sha256:00", "x", "x"]);
        assert_eq!(
            work.rewrite("f.yaml", file(["x"; 6]).as_bytes()).map(String::from_utf8),
            Some(Ok(new.clone()))
        );
        assert_eq!(work.rewrite("f.yaml", new.as_bytes()), None);
        let troubles = work.troubles();
        assert!(
            troubles.len() == 2
                && troubles[0].contains("down fails")
                && troubles[1].contains("different images"),
            "{troubles:?}"
        );
    }

    #[test]
    fn a_marker_that_does_nothing_is_named() {
        for (text, expected) in [
            ("a: x # {\"$imagescan\": \"b\"}", "f:1: no ImageScan"),
            ("a: x # {\"$imagescan\": \"a:version\"}", "f:1: after the name"),
            ("a: x # {“$imagescan”: “a”}", "f:1: write the marker"),
            ("a: 1\n# {\"$imagescan\": \"a\"}\nb: x", "f:2: a marker must"),
            ("a: [ # {\"$imagescan\": \"a\"}", "it is not YAML"),
            ("# a: x # {\"$imagescan\": \"b\"}\n# see $imagescan", "no YAML file under"),
        ] {
            let mut work = rewriting(&[("a", "1", true)]);
            assert_eq!(work.rewrite("f", text.as_bytes()), None);
            assert!(work.troubles()[0].contains(expected), "{:?}", work.troubles());
        }
    }
}
