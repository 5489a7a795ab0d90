//! The files of one layer. The same files give the same bytes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pinnace_tests::{run, system_command};
use tar::{EntryType, Header};

#[derive(Default)]
pub struct Layer(BTreeMap<PathBuf, Entry>);

enum Entry {
    Folder { mode: u32, owner: u32 },
    Copy(PathBuf),
    Text(String),
    Link(String),
}

impl Layer {
    fn add(&mut self, path: &str, entry: Entry) {
        let path = Path::new(path.trim_start_matches('/'));
        for parent in path.ancestors().skip(1).filter(|parent| *parent != "") {
            self.0.entry(parent.into()).or_insert(Entry::Folder { mode: 0o755, owner: 0 });
        }
        self.0.insert(path.into(), entry);
    }

    pub fn folder(&mut self, path: &str, mode: u32, owner: u32) {
        self.add(path, Entry::Folder { mode, owner });
    }

    pub fn text(&mut self, path: &str, text: String) {
        self.add(path, Entry::Text(text));
    }

    pub fn link(&mut self, path: &str, target: &str) {
        self.add(path, Entry::Link(target.into()));
    }

    pub fn copy(&mut self, path: &str, source: &Path) {
        self.add(path, Entry::Copy(source.into()));
    }

    pub fn program(&mut self, path: &str, source: &Path) -> Result<()> {
        self.copy(path, source);
        self.libraries_of(source)
    }

    /// Each goes where this machine has it, which is where its loader looks.
    pub fn libraries_of(&mut self, program: &Path) -> Result<()> {
        ensure!(program.is_file(), "{} is missing", program.display());
        // It fails for a script or a static program, which need none.
        let listing = run(system_command("ldd")?.arg(program), "")?.stdout;
        ensure!(!listing.contains("not found"), "{} lacks a library:\n{listing}", program.display());
        for library in listing.split_whitespace().filter(|word| word.starts_with('/') && !word.ends_with(':'))
        {
            self.copy(library, Path::new(library));
            // An older glibc loads these as it runs, to look names up.
            if let Some(folder) = library.strip_suffix("libc.so.6") {
                let modules = ["libnss_files.so.2", "libnss_dns.so.2", "libresolv.so.2"]
                    .map(|name| format!("{folder}{name}"));
                modules
                    .iter()
                    .filter(|path| Path::new(path).exists())
                    .for_each(|path| self.copy(path, Path::new(path)));
            }
        }
        Ok(())
    }

    /// Drops the files that a layer below has.
    pub fn leave_out(&mut self, below: &Self) {
        self.0.retain(|path, entry| matches!(entry, Entry::Folder { .. }) || !below.0.contains_key(path));
    }

    pub fn tar(&self) -> Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, entry) in &self.0 {
            let (kind, mode, owner, bytes) = match entry {
                Entry::Folder { mode, owner } => (EntryType::Directory, *mode, *owner, Vec::new()),
                Entry::Text(text) => (EntryType::Regular, 0o644, 0, text.clone().into()),
                Entry::Link(_) => (EntryType::Symlink, 0o777, 0, Vec::new()),
                Entry::Copy(source) => {
                    let bytes =
                        std::fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
                    (EntryType::Regular, 0o755, 0, bytes)
                }
            };
            let mut header = header(kind, mode, owner, bytes.len());
            match entry {
                Entry::Link(target) => archive.append_link(&mut header, path, target),
                _ => archive.append_data(&mut header, path, bytes.as_slice()),
            }?;
        }
        Ok(archive.into_inner()?)
    }
}

pub fn header(kind: EntryType, mode: u32, owner: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(owner.into());
    header.set_gid(owner.into());
    header.set_size(size as u64);
    header.set_mtime(0);
    header
}
