//! Commits changed files to a branch, and pushes that without force.
//!
//! It works on git's objects and has no work tree, so no link is followed, and no attribute converts a file.

use pinnace_render::tool::Deadline;

use super::TIMEOUT;
use super::access::Session;
use super::git::{ANY, Git, check_reference};

/// How often to start over when someone else has pushed first.
const MAX_RACES: usize = 5;
/// Files are read this much at a time, and a larger one not at all.
const BATCH_BYTES: usize = 32 << 20;

pub trait Amendment {
    /// It is called before each try.
    fn begin(&mut self);
    fn concerns(&self, path: &str) -> bool;
    /// None leaves the file as it is.
    fn rewrite(&mut self, path: &str, bytes: &[u8]) -> Option<Vec<u8>>;
    /// The author's name and address, and the message.
    fn describe(&self) -> Result<[String; 3], String>;
}

pub struct Pushed {
    /// What the branch is at now.
    pub commit: String,
    /// Otherwise there was nothing to change.
    pub is_ours: bool,
}

struct File<'a> {
    mode: &'a str,
    blob: &'a str,
    size: usize,
    path: &'a str,
}

pub(super) fn amend(
    session: &Session,
    url: &str,
    reference: &str,
    amendment: &mut dyn Amendment,
) -> Result<Pushed, String> {
    let folder = session.folder()?;
    let git = Git { session, folder: folder.path(), deadline: Deadline::after(TIMEOUT), protocols: ANY };
    git.run(&["init", "--quiet", "--template="])?;
    git.run(&["remote", "add", "--", "origin", url])?;
    let branch = if reference == "HEAD" { git.default_branch()? } else { reference.into() };
    check_reference(&branch)?;
    let mut tip = git.fetch_tip(&branch)?;
    for _ in 0..MAX_RACES {
        let Some(commit) = git.commit_on(&tip, amendment)? else {
            return Ok(Pushed { commit: tip, is_ours: false });
        };
        let Err(why) = git.run(&["push", "--quiet", "origin", &format!("{commit}:{branch}")]) else {
            return Ok(Pushed { commit, is_ours: true });
        };
        // Servers word a lost race in many ways. A branch that has moved tells it for sure.
        tip = match git.fetch_tip(&branch) {
            Ok(now) if now == commit => return Ok(Pushed { commit, is_ours: true }),
            Ok(now) if now != tip => now,
            _ => return Err(why),
        };
    }
    Err(format!("others have pushed first {MAX_RACES} times in a row"))
}

impl Git<'_> {
    fn default_branch(&self) -> Result<String, String> {
        let listing = self.run(&["ls-remote", "--symref", "origin", "HEAD"])?;
        let branch = listing.lines().find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD"));
        branch
            .map(String::from)
            .ok_or_else(|| "the server does not name its default branch; set spec.branch".into())
    }

    fn fetch_tip(&self, branch: &str) -> Result<String, String> {
        self.run(&["fetch", "--quiet", "--no-tags", "--depth=1", "origin", branch])?;
        Ok(self.run(&["rev-parse", "--verify", "FETCH_HEAD^{commit}"])?.trim().into())
    }

    /// None if nothing changes.
    fn commit_on(&self, tip: &str, amendment: &mut dyn Amendment) -> Result<Option<String>, String> {
        self.refuse_huge(tip)?;
        amendment.begin();
        let listing = self.feed(&["ls-tree", "-r", "-z", "--long", tip], &[])?;
        let files =
            listing.split(|byte| *byte == 0).filter_map(|line| File::parse(str::from_utf8(line).ok()?));
        let (mut files, mut changes) =
            (files.filter(|file| amendment.concerns(file.path)).collect::<Vec<_>>(), String::new());
        while !files.is_empty() {
            let mut room = BATCH_BYTES;
            let fitting = files
                .iter()
                .take_while(|file| room.checked_sub(file.size).map(|left| room = left).is_some())
                .count();
            let batch = Vec::from_iter(files.drain(..fitting.max(1)));
            let names = String::from_iter(batch.iter().map(|file| format!("{}\n", file.blob)));
            // With an empty header, each is a line break, its bytes and another line break.
            let output = self.feed(&["cat-file", "--batch="], names.as_bytes())?;
            let mut at = 1;
            for File { mode, size, path, .. } in batch {
                let bytes = output.get(at..at + size).ok_or("git gave less than it had listed")?;
                at += size + 2;
                if let Some(new) = amendment.rewrite(path, bytes) {
                    let blob = self.feed(&["hash-object", "-w", "--no-filters", "--stdin"], &new)?;
                    changes += &format!("{mode} {}\t{path}\0", String::from_utf8_lossy(&blob).trim());
                }
            }
        }
        if changes.is_empty() {
            return Ok(None);
        }
        self.run(&["read-tree", tip])?;
        self.feed(&["update-index", "-z", "--index-info"], changes.as_bytes())?;
        let (tree, [name, address, message]) = (self.run(&["write-tree"])?, amendment.describe()?);
        let (name, address) = (format!("user.name={name}"), format!("user.email={address}"));
        let commit = self.feed(
            &["-c", &name, "-c", &address, "commit-tree", "-p", tip, tree.trim()],
            format!("{}\n", message.trim()).as_bytes(),
        )?;
        Ok(Some(String::from_utf8_lossy(&commit).trim().into()))
    }
}

impl<'a> File<'a> {
    /// None for a link or a submodule.
    fn parse(line: &'a str) -> Option<Self> {
        let (facts, path) = line.split_once('\t')?;
        let [mode @ ("100644" | "100755"), _, blob, size] = *Vec::from_iter(facts.split_whitespace()) else {
            return None;
        };
        Some(Self { mode, blob, size: size.parse().ok().filter(|size| *size <= BATCH_BYTES)?, path })
    }
}
