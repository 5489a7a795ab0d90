//! Unpacks a chart's archive into memory, so that no entry can name a place on disk.

use std::io::Read;

use pinnace_crds::{MAX_CONTENT_BYTES, MAX_FILES, is_inner_path};

use crate::memory;
use crate::tree::{self, Tree};

/// Room for the headers of as many entries as are allowed.
const HEADERS: u64 = MAX_FILES as u64 * 2048;

/// Reads a tar file, gzipped or not. The files' sizes are taken off `budget`.
pub fn unpack(bytes: &[u8], budget: &mut usize) -> Result<Tree, String> {
    let reader: Box<dyn Read> = match bytes {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
        _ => Box::new(bytes),
    };
    // The parser's own message would quote the bytes.
    let damaged = |_| "it is not a whole .tgz or .tar archive".to_owned();
    let (mut archive, mut files) = (tar::Archive::new(reader.take(*budget as u64 + HEADERS)), Tree::new());
    let whole_budget = *budget;
    for (count, entry) in archive.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        if count >= MAX_FILES {
            return Err(format!("it has more than {MAX_FILES} entries"));
        }
        let (kind, path) = (entry.header().entry_type(), entry.path_bytes());
        let path = String::from_utf8_lossy(&path).replace('\\', "/");
        let shown = || path.chars().take(200).collect::<String>();
        if kind.is_symlink() || kind.is_hard_link() {
            return Err(format!("its entry {:?} is a link", shown()));
        } else if !kind.is_file() {
            continue;
        }
        let name = tree::resolve("", &path).filter(|name| is_inner_path(name));
        let name = name.ok_or_else(|| format!("its entry {:?} leads out of its folder", shown()))?;
        *budget = usize::try_from(entry.size())
            .ok()
            .and_then(|size| budget.checked_sub(size))
            .ok_or_else(|| format!("unpacked, it takes the bundle over {} MiB", MAX_CONTENT_BYTES >> 20))?;

        // There must be room for this file, and then for the copy that the caller makes of each.
        let size = entry.size() as usize;
        memory::ensure(size + whole_budget - *budget, "unpacking it")
            .map_err(|shortage| shortage.to_string())?;

        let mut content = Vec::with_capacity(size);
        if entry.read_to_end(&mut content).map_err(damaged)? as u64 != entry.size() {
            return Err("it is cut short".into());
        }
        files.insert(name, content);
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(name: &str, kind: tar::EntryType, size: u64, content: &[u8]) -> Vec<u8> {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        let mut builder = tar::Builder::new(Vec::new());
        builder.append(&header, content).unwrap();
        builder.into_inner().unwrap()
    }

    #[test]
    fn only_plain_files_inside_the_folder_and_the_budget_come_out() {
        let (file, mut budget) = (tar::EntryType::Regular, 10);
        assert_eq!(
            unpack(&archive("./c/a", file, 4, b"text"), &mut budget),
            Ok(tree::of(&[("c/a", "text")]))
        );
        assert_eq!(budget, 6);
        for (bytes, expected) in [
            (archive("c/../../a", file, 0, b""), "leads out"),
            (archive("/etc/a", file, 0, b""), "leads out"),
            (archive("c/a", tar::EntryType::Symlink, 0, b""), "is a link"),
            (archive("c/a", file, 1 << 32, b""), "over 128 MiB"),
            (archive("c/a", file, 4, b"text")[..514].to_vec(), "cut short"),
            (b"<html>Sign in</html>".to_vec(), "not a whole"),
        ] {
            assert!(unpack(&bytes, &mut budget).unwrap_err().contains(expected), "{expected}");
        }
    }
}
