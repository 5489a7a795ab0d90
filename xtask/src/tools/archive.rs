//! Downloads one pinned package of conda-forge's, and unpacks it.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use rattler_package_streaming::read::{extract_conda_via_streaming, extract_tar_bz2};
use tempfile::TempDir;

const ATTEMPTS: usize = 3;

#[derive(Clone, Copy)]
pub struct Archive {
    /// It is for x86-64 Linux, unless it starts with `noarch/`.
    pub file: &'static str,
    pub sha256: &'static str,
}

impl Archive {
    /// Returns a folder in `root` with its files.
    pub fn fetch(self, root: &Path) -> Result<TempDir> {
        let mut outcome = self.download(root);
        for _ in 1..ATTEMPTS {
            outcome = outcome
                .inspect_err(|error| eprintln!("{error:#}; trying again"))
                .or_else(|_| self.download(root));
        }
        outcome.with_context(|| format!("cannot install {} from conda-forge", self.file))
    }

    fn download(self, root: &Path) -> Result<TempDir> {
        let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(root.into()));
        let (subdir, file) = self
            .file
            .strip_prefix("noarch/")
            .map_or((Subdir::Linux64, self.file), |file| (Subdir::NoArch, file));
        let response = reqwest::blocking::Client::builder()
            .timeout(Duration::from_secs(120))
            .build()?
            .get(channel.platform_url(subdir).join(file)?)
            .send()?
            .error_for_status()?;
        let style = ProgressStyle::with_template("{msg:44} {bar:30} {bytes}/{total_bytes}")?;
        let bar =
            ProgressBar::new(response.content_length().unwrap_or(0)).with_style(style).with_message(file);
        if bar.is_hidden() {
            eprintln!("installing {file}");
        }
        self.unpack(bar.wrap_read(response), root).inspect(|_| bar.finish())
    }

    fn unpack(self, archive: impl Read, root: &Path) -> Result<TempDir> {
        // The extractors do not check a digest, so nothing leaves this folder until we have.
        let scratch = tempfile::tempdir_in(root)?;
        let unpacked = if self.file.ends_with(".conda") {
            extract_conda_via_streaming(archive, scratch.path())
        } else {
            extract_tar_bz2(archive, scratch.path())
        }?;
        let digest = hex::encode(unpacked.sha256);
        ensure!(digest == self.sha256, "its SHA-256 is {digest}, and should be {}", self.sha256);
        Ok(scratch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_with_another_digest_installs_nothing() {
        let (source, root) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::fs::create_dir(source.path().join("bin")).unwrap();
        std::fs::write(source.path().join("bin/etcd"), "not the real one").unwrap();
        let mut archive = Vec::new();
        let files = [source.path().join("bin/etcd")];
        rattler_package_streaming::write::write_tar_bz2_package(
            &mut archive,
            source.path(),
            &files,
            Default::default(),
            None,
            None,
        )
        .unwrap();

        let error = Archive { file: "etcd.tar.bz2", sha256: "0ecaf7fe" }
            .unpack(archive.as_slice(), root.path())
            .unwrap_err();
        assert!(error.to_string().contains("SHA-256"), "{error}");
        assert_eq!(root.path().read_dir().unwrap().count(), 0);
    }
}
