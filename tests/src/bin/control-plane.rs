//! Keeps a control plane until standard input closes, so that it ends with the tests however they end.

use std::io::Read;

use pinnace_tests::ControlPlane;
use tempfile::TempDir;

fn main() -> anyhow::Result<()> {
    // Out of the terminal's reach, so that Ctrl-C ends the tests and leaves this to clean up.
    let _ = rustix::process::setpgid(None, None);
    let folder = TempDir::with_prefix("pinnace-cluster-")?;
    let _plane = ControlPlane::start(folder.path())?;
    println!("{}", folder.path().display());
    std::io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}
