//! Recognises Git LFS pointers, so that none is applied in place of the file that it stands for.

pub(crate) const REMEDY: &str = "Pinnace does not fetch from Git LFS, so commit the file itself";

const FIRST_LINE: &[u8] = b"version https://git-lfs.github.com/spec/v1";

pub(crate) fn is_pointer(bytes: &[u8]) -> bool {
    let rest = bytes.trim_ascii_start().strip_prefix(FIRST_LINE);
    rest.is_some_and(|rest| String::from_utf8_lossy(rest).contains("oid sha256:"))
}
