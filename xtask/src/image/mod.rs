//! Builds the images from this machine's programs and libraries, with no container engine.

mod layer;
mod oci;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use pinnace_tests::{VERSION, repository, system_command, system_program};

use self::layer::Layer;
pub use self::oci::Packing;

const USER: u32 = 65532;
const BIN: &str = "/usr/local/bin";
/// What git's scripts call, and enough for `kubectl exec` and `kubectl cp`.
const SHELL_TOOLS: &str = "basename cat dirname expr grep ls mkdir rm sed sh tar tr uname";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Image {
    /// With helm and kustomize
    Agent,
    /// For raw manifests alone
    AgentSlim,
    /// With git, ssh and helm
    Upstream,
}

/// The folders of Pinnace's own programs, and of helm and kustomize.
pub struct Sources {
    pub programs: PathBuf,
    pub tools: PathBuf,
}

impl Image {
    pub const ALL: [Self; 3] = [Self::Agent, Self::AgentSlim, Self::Upstream];

    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::AgentSlim => "agent-slim",
            Self::Upstream => "upstream",
        }
    }

    /// Without a registry.
    fn tag(self) -> String {
        match self {
            Self::Agent => format!("pinnace-agent:{VERSION}"),
            Self::AgentSlim => format!("pinnace-agent:{VERSION}-slim"),
            Self::Upstream => format!("pinnace-upstream:{VERSION}"),
        }
    }

    fn program(self) -> &'static str {
        if self == Self::Upstream { "pinnace" } else { "pinnace-agent" }
    }

    fn environment(self) -> Vec<String> {
        let slim = (self == Self::AgentSlim).then(|| "PINNACE_SLIM_IMAGE=1".into());
        [format!("PATH={BIN}:/usr/bin:/bin"), "HOME=/tmp".into()].into_iter().chain(slim).collect()
    }

    /// Our own program has the last to itself, so that an upgrade over a thin link fetches only that.
    fn layers(self, sources: &Sources) -> Result<Vec<Layer>> {
        let (mut base, mut tools, mut own) = (base()?, Layer::default(), Layer::default());
        let program = sources.programs.join(self.program());
        base.libraries_of(&program)?;
        own.copy(&format!("{BIN}/{}", self.program()), &program);
        let renderers: &[&str] = match self {
            Self::Agent => &["helm", "kustomize"],
            Self::AgentSlim => return Ok(vec![base, own]),
            Self::Upstream => &["helm"],
        };
        for name in renderers {
            tools.program(&format!("{BIN}/{name}"), &sources.tools.join(name))?;
        }
        if self == Self::Upstream {
            add_git(&mut tools)?;
            tools.folder("/data", 0o700, USER);
        }
        tools.leave_out(&base);
        Ok(vec![base, tools, own])
    }

    pub fn write_archive(self, sources: &Sources, folder: &Path, packing: Packing) -> Result<PathBuf> {
        let path = folder.join(format!("pinnace-{}.tar", self.name()));
        let settings = serde_json::json!({
            "User": format!("{USER}:{USER}"),
            "Env": self.environment(),
            "Entrypoint": [format!("{BIN}/{}", self.program())],
            "Labels": {"org.opencontainers.image.version": VERSION, "org.opencontainers.image.licenses": "Apache-2.0"},
        });
        oci::write(&path, &format!("localhost/{}", self.tag()), settings, &self.layers(sources)?, packing)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Its files, for the Dockerfile to copy.
    pub fn write_root(self, sources: &Sources, folder: &Path) -> Result<()> {
        let root = folder.join(self.name());
        std::fs::create_dir_all(&root)?;
        for layer in self.layers(sources)? {
            let bytes = layer.tar()?;
            let mut archive = tar::Archive::new(bytes.as_slice());
            archive.set_preserve_permissions(true);
            archive.set_preserve_ownerships(true);
            archive
                .unpack(&root)
                .with_context(|| format!("cannot unpack into {}, which needs root", root.display()))?;
        }
        Ok(())
    }
}

fn base() -> Result<Layer> {
    let mut layer = Layer::default();
    layer.folder("/tmp", 0o1777, 0);
    layer.text("/etc/passwd", format!("root:x:0:0::/:/bin/false\npinnace:x:{USER}:{USER}::/tmp:/bin/sh\n"));
    layer.text("/etc/group", format!("root:x:0:\npinnace:x:{USER}:\n"));
    layer.text("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into());
    layer.text("/usr/share/doc/pinnace/LICENSE", std::fs::read_to_string(repository().join("LICENSE"))?);
    // Mozilla's list and not this machine's, which may hold a company's own CA.
    let pem = |der: &[u8]| {
        let lines: Vec<_> = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    };
    let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().map(|root| pem(root));
    layer.text("/etc/ssl/certs/ca-certificates.crt", roots.collect());
    Ok(layer)
}

fn add_git(layer: &mut Layer) -> Result<()> {
    for name in SHELL_TOOLS.split(' ') {
        layer.program(&format!("/bin/{name}"), &system_program(name)?)?;
    }
    for name in ["git", "ssh"] {
        layer.program(&format!("/usr/bin/{name}"), &system_program(name)?)?;
    }
    let helpers = pinnace_tests::run(system_command("git")?.arg("--exec-path"), "")?.ok()?;
    let helpers = helpers.trim();
    for name in ["remote-http", "submodule", "sh-setup", "sh-i18n", "sh-i18n--envsubst"] {
        let path = format!("{helpers}/git-{name}");
        layer.program(&path, Path::new(&path))?;
    }
    layer.link(&format!("{helpers}/git-remote-https"), "git-remote-http");
    for name in ["git", "git-upload-pack"] {
        layer.link(&format!("{helpers}/{name}"), "/usr/bin/git");
    }
    layer.folder("/usr/share/git-core/templates", 0o755, 0);
    Ok(())
}

pub fn print_next_steps(archives: &[(Image, PathBuf)]) {
    println!("\nTo import them into k3s, copy them to each node, where this makes them last:");
    println!("  sudo install -D -t /var/lib/rancher/k3s/agent/images pinnace-*.tar");
    println!("k3s reads that folder when it starts. To import one at once:");
    archives.iter().for_each(|(_, path)| println!("  sudo k3s ctr images import {}", path.display()));
    println!("\nTo push them to a registry, and then install the charts with --set image.registry=REGISTRY:");
    for (image, path) in archives {
        println!("  skopeo copy oci-archive:{} docker://REGISTRY/{}", path.display(), image.tag());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dockerfile_sets_what_the_archives_do() {
        let dockerfile = std::fs::read_to_string(repository().join("Dockerfile")).unwrap();
        for image in Image::ALL {
            let (name, environment, program) = (image.name(), image.environment().join(" "), image.program());
            let stage = format!(
                "FROM scratch AS {name}\nCOPY --from=build /roots/{name}/ /\nENV {environment}\nUSER {USER}:{USER}\nENTRYPOINT [\"{BIN}/{program}\"]\n"
            );
            assert!(dockerfile.contains(&stage), "{stage}");
        }
        for tool in ["helm", "kustomize"] {
            assert!(dockerfile.contains(&format!(
                "{}_VERSION={}\n",
                tool.to_uppercase(),
                crate::tools::version_of(tool).unwrap()
            )));
        }
    }
}
