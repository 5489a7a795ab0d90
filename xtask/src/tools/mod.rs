//! Installs pinned conda-forge builds of the Kubernetes tools and of PostgreSQL, with no need for conda.

mod archive;
mod postgres;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use self::archive::Archive;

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

/// The folder for all of them, and a lock on it, since another xtask may be at it.
fn root() -> Result<(PathBuf, File)> {
    ensure!(
        cfg!(all(target_os = "linux", target_arch = "x86_64")),
        "the pinned tools are builds for x86-64 Linux"
    );
    let root = pinnace_tests::tools_folder()?;
    std::fs::create_dir_all(root.join("bin"))?;
    let lock = File::open(&root)?;
    lock.lock()?;
    Ok((root, lock))
}

/// Installs the Kubernetes tools that are missing, and returns the `bin` folder.
pub fn install() -> Result<PathBuf> {
    let (root, _lock) = root()?;
    PACKAGES.iter().filter(|package| !package.is_in(&root)).try_for_each(|package| package.install(&root))?;
    Ok(root.join("bin"))
}

pub fn install_postgres() -> Result<()> {
    root().and_then(|(root, _lock)| postgres::install(&root))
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

    fn install(&self, root: &Path) -> Result<()> {
        let unpacked = Archive { file: self.file, sha256: self.sha256 }.fetch(root)?;
        std::fs::create_dir_all(root.join(self.folder))?;
        for program in self.programs {
            std::fs::rename(unpacked.path().join("bin").join(program), root.join(self.folder).join(program))?;
        }
        Ok(std::fs::write(self.receipt(root), self.sha256)?)
    }
}
