//! Packs the programs and the charts, and tries both ways of installing them outside the checkout.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use pinnace_tests::{
    ControlPlane, Kubectl, Process, VERSION, command, eventually, free_port, repository, run, search_path,
    system_command,
};
use sha2::{Digest, Sha256};

const CHARTS: [&str; 3] = ["pinnace-agent", "pinnace-crds", "pinnace-upstream"];

fn package_name() -> String {
    format!("pinnace-{VERSION}-{}-{}", std::env::consts::ARCH, std::env::consts::OS)
}

/// Returns the files that it wrote into `out`.
pub fn pack(programs: &Path, out: &Path, compression: Compression) -> Result<Vec<PathBuf>> {
    std::fs::create_dir_all(out)?;
    let (name, mut files) = (package_name(), Vec::new());
    let mut archive =
        tar::Builder::new(GzEncoder::new(File::create(out.join(format!("{name}.tar.gz")))?, compression));
    archive.mode(tar::HeaderMode::Deterministic);
    for program in ["pinnace", "pinnace-agent", "pinnace-sim"] {
        archive.append_path_with_name(programs.join(program), format!("{name}/bin/{program}"))?;
    }
    for file in ["LICENSE", "README.md"] {
        archive.append_path_with_name(repository().join(file), format!("{name}/{file}"))?;
    }
    for folder in ["charts", "docs", "examples", "systemd"] {
        archive.append_dir_all(format!("{name}/{folder}"), repository().join(folder))?;
    }
    archive.into_inner()?.finish()?;
    files.push(format!("{name}.tar.gz"));
    for chart in CHARTS {
        run(
            command("helm")?
                .args(["package", "--destination"])
                .arg(out)
                .arg(repository().join("charts").join(chart)),
            "",
        )?
        .ok()?;
        files.push(format!("{chart}-{VERSION}.tgz"));
    }
    let line = |file: &String| {
        anyhow::Ok(format!("{}  {file}\n", hex::encode(Sha256::digest(std::fs::read(out.join(file))?))))
    };
    std::fs::write(out.join("SHA256SUMS"), files.iter().map(line).collect::<Result<String>>()?)?;
    Ok(files.iter().map(String::as_str).chain(["SHA256SUMS"]).map(|file| out.join(file)).collect())
}

/// `install` is `cargo install`, which still needs its source and its destination.
pub fn check(out: &Path, mut install: Command) -> Result<()> {
    let folder = tempfile::tempdir()?;
    run(system_command("sha256sum")?.current_dir(out).args(["--check", "SHA256SUMS"]), "")?.ok()?;
    let archive = out.join(format!("{}.tar.gz", package_name()));
    run(system_command("tar")?.current_dir(&folder).arg("-xzf").arg(archive), "")?.ok()?;
    let (package, installed) = (folder.path().join(package_name()), folder.path().join("installed"));
    install
        .args(["--git", &format!("file://{}", repository().display()), "pinnace", "pinnace-agent", "--root"])
        .arg(&installed);
    ensure!(install.current_dir(&folder).status()?.success(), "cargo install failed");

    for (way, root) in [("The package", &package), ("cargo install --git", &installed)] {
        let scratch = tempfile::tempdir()?;
        main_job(&root.join("bin"), &package.join("examples"), scratch.path())
            .with_context(|| format!("{way} does not work"))?;
        println!(
            "{way} deploys a bundle, and says which tool to install for a chart, a kustomization and a repository."
        );
    }
    Ok(())
}

/// With nothing on the `PATH` but the programs themselves, until the missing tools have been named.
fn main_job(bin: &Path, examples: &Path, scratch: &Path) -> Result<()> {
    let plane = ControlPlane::start(&scratch.join("cluster"))?;
    let own = |line: &str| {
        let mut words = line.split(' ');
        let mut command = Command::new(bin.join(words.next().unwrap_or_default()));
        command
            .current_dir(scratch)
            .env_clear()
            .env("PATH", bin)
            .env("KUBECONFIG", "data/admin.kubeconfig")
            .args(words);
        command
    };
    let serve = format!(
        "pinnace serve --data data --listen 127.0.0.1:{} --admin-listen 127.0.0.1:{}",
        free_port()?,
        free_port()?
    );
    let mut upstream = Process::start(&mut own(&serve), &scratch.join("serve.log"))?;
    upstream.await_log("manage it with")?;
    std::fs::write(scratch.join("values.yaml"), run(&mut own("pinnace token create first"), "")?.ok()?)?;
    let mut agent = own("pinnace-agent --bootstrap values.yaml --kubeconfig cluster/kubeconfig");
    let mut bare = Process::start(&mut agent, &scratch.join("agent.log"))?;
    bare.await_log("connected to the upstream")?;
    let apply = |name: &str, folder: &Path| {
        run(own(&format!("pinnace apply {name} --all-clusters --wait")).arg(folder), "")
    };
    apply("hello", &examples.join("hello"))?.ok()?;
    plane.kubectl.run("get --namespace pinnace-hello configmap hello")?;

    std::fs::create_dir(scratch.join("remote"))?;
    std::fs::write(
        scratch.join("remote/fleet.yaml"),
        "helm: {chart: 'git::https://127.0.0.1:1/charts.git//app'}",
    )?;
    for (tool, folder) in [
        ("helm", examples.join("helm")),
        ("kustomize", examples.join("kustomize")),
        ("git", scratch.join("remote")),
    ] {
        let said = apply(tool, &folder)?.stderr;
        ensure!(
            said.contains(&format!("needs {tool}")) && said.contains("; install it"),
            "without {tool}: {said}"
        );
    }
    drop(bare);
    let _equipped = Process::start(agent.env("PATH", search_path()?), &scratch.join("agent.log"))?;
    let admin = Kubectl::new(&scratch.join("data/admin.kubeconfig"), scratch);
    eventually(|| {
        let deployed =
            admin.run("get bundledeployments -A -o jsonpath={.items[*].status.display.deployed}")?;
        ensure!(deployed == "True True True", "with the tools, these are deployed: {deployed}");
        Ok(())
    })
}

/// Cargo takes a crate from git for unchanged whatever the commit, so only the others' builds may stay in its cache.
pub fn forget_own_crates(cache: &Path) -> Result<()> {
    let records = ["debug", "release"].map(|profile| cache.join(profile).join(".fingerprint").read_dir());
    let mut own = records
        .into_iter()
        .flatten()
        .flatten()
        .flatten()
        .filter(|record| record.file_name().as_encoded_bytes().starts_with(b"pinnace"));
    Ok(own.try_for_each(|record| std::fs::remove_dir_all(record.path()))?)
}
