//! Installs pinned conda-forge builds of the Kubernetes tools, with no need for conda.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use rattler_package_streaming::read::{extract_conda_via_streaming, extract_tar_bz2};

const ATTEMPTS: usize = 3;

struct Package {
    file: &'static str,
    sha256: &'static str,
    /// The ones that we use. They run as unpacked, so the packages' dependencies are not needed.
    programs: &'static [&'static str],
    /// Where they go. Only `bin` is put on the `PATH`.
    folder: &'static str,
}

const PACKAGES: &[Package] = &[
    Package {
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &["etcd"],
        folder: "bin",
    },
    Package {
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["kubectl"],
        folder: "bin",
    },
    Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
        folder: "bin",
    },
    Package {
        file: "kubernetes-node-1.34.3-h6950dcc_0.conda",
        sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
        programs: &["kubelet"],
        folder: "bin",
    },
    Package {
        file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        programs: &["helm"],
        folder: "bin",
    },
    Package {
        file: "kustomize-5.8.1-ha8f183a_0.conda",
        sha256: "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
        programs: &["kustomize"],
        folder: "bin",
    },
    // To make releases for the agent to adopt.
    Package {
        file: "kubernetes-helm-3.19.0-h519d9b9_0.conda",
        sha256: "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
        programs: &["helm"],
        folder: "helm3",
    },
    // For its OCI registry.
    Package {
        file: "crane-0.21.6-hfc2019e_0.conda",
        sha256: "9ea6c7b64f5599813539a0c28f8a1359efe8fc05ac32fdc30793e0d5927d6ae9",
        programs: &["crane"],
        folder: "bin",
    },
];

#[cfg(test)]
pub fn version_of(program: &str) -> Option<&'static str> {
    PACKAGES.iter().find(|package| package.programs.contains(&program))?.file.rsplit('-').nth(1)
}

/// Installs what is missing, and returns the `bin` folder.
pub fn install() -> Result<PathBuf> {
    ensure!(
        cfg!(all(target_os = "linux", target_arch = "x86_64")),
        "the pinned tools are builds for x86-64 Linux"
    );
    let root = pinnace_tests::tools_folder()?;
    std::fs::create_dir_all(root.join("bin"))?;
    // Another xtask may be at it.
    let lock = File::open(&root)?;
    lock.lock()?;
    for package in PACKAGES.iter().filter(|package| !package.is_in(&root)) {
        let mut outcome = package.download(&root);
        for _ in 1..ATTEMPTS {
            outcome = outcome
                .inspect_err(|error| eprintln!("{error:#}; trying again"))
                .or_else(|_| package.download(&root));
        }
        outcome.with_context(|| format!("cannot install {} from conda-forge", package.file))?;
    }
    Ok(root.join("bin"))
}

impl Package {
    /// Written last, so that an installation that was cut short is done again.
    fn receipt(&self, root: &Path) -> PathBuf {
        root.join(format!("{}-{}.sha256", self.folder, self.programs.join("+")))
    }

    fn is_in(&self, root: &Path) -> bool {
        std::fs::read_to_string(self.receipt(root)).is_ok_and(|digest| digest == self.sha256)
            && self.programs.iter().all(|program| root.join(self.folder).join(program).exists())
    }

    fn download(&self, root: &Path) -> Result<()> {
        let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(root.into()));
        let url = channel.platform_url(Subdir::Linux64).join(self.file)?;
        let response = reqwest::blocking::Client::builder()
            .timeout(Duration::from_secs(120))
            .build()?
            .get(url)
            .send()?
            .error_for_status()?;
        let style = ProgressStyle::with_template("{msg:44} {bar:30} {bytes}/{total_bytes}")?;
        let bar = ProgressBar::new(response.content_length().unwrap_or(0))
            .with_style(style)
            .with_message(self.file);
        if bar.is_hidden() {
            eprintln!("installing {}", self.file);
        }
        self.unpack(bar.wrap_read(response), root).inspect(|()| bar.finish())
    }

    fn unpack(&self, archive: impl Read, root: &Path) -> Result<()> {
        // The extractors do not check a digest, so nothing leaves this folder until we have.
        let scratch = tempfile::tempdir_in(root)?;
        let unpacked = if self.file.ends_with(".conda") {
            extract_conda_via_streaming(archive, scratch.path())
        } else {
            extract_tar_bz2(archive, scratch.path())
        }?;
        let digest = hex::encode(unpacked.sha256);
        ensure!(digest == self.sha256, "its SHA-256 is {digest}, and should be {}", self.sha256);
        std::fs::create_dir_all(root.join(self.folder))?;
        for program in self.programs {
            std::fs::rename(scratch.path().join("bin").join(program), root.join(self.folder).join(program))?;
        }
        Ok(std::fs::write(self.receipt(root), digest)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_with_another_digest_installs_nothing() {
        let (source, root) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for folder in [&source, &root] {
            std::fs::create_dir(folder.path().join("bin")).unwrap();
        }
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

        let error = PACKAGES[0].unpack(archive.as_slice(), root.path()).unwrap_err();
        assert!(error.to_string().contains("SHA-256"), "{error}");
        assert_eq!(root.path().join("bin").read_dir().unwrap().count(), 0);
    }
}
