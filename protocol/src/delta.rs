//! A version as its difference from another: one zstd frame that has the other as its prefix.

use std::io::{Read, Write};

/// Applying a delta holds both versions in memory, so larger ones travel whole.
pub const MAX_BYTES: usize = 32 << 20;
const MAX_WINDOW_LOG: u32 = 26;
const LEVEL: i32 = 6;

/// None if either is too large.
pub fn encode(base: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    if base.len().max(new.len()) > MAX_BYTES {
        return None;
    }
    let mut encoder = zstd::Encoder::with_ref_prefix(Vec::new(), LEVEL, base).ok()?;
    // Without these two, matches would be sought only in the last few megabytes of the base.
    encoder.window_log((base.len() + new.len()).next_power_of_two().ilog2().max(10)).ok()?;
    encoder.long_distance_matching(true).ok()?;
    encoder.set_pledged_src_size(Some(new.len() as u64)).ok()?;
    encoder.write_all(new).ok()?;
    encoder.finish().ok()
}

/// The caller must check the result against its digest.
pub fn decode(base: &[u8], delta: &[u8]) -> Option<Vec<u8>> {
    let (mut decoder, mut new) = (zstd::Decoder::with_ref_prefix(delta, base).ok()?, Vec::new());
    decoder.window_log_max(MAX_WINDOW_LOG).ok()?;
    decoder.take(MAX_BYTES as u64).read_to_end(&mut new).ok()?;
    Some(new)
}

#[cfg(test)]
mod tests {
    use pinnace_crds::Digest;

    use super::*;

    #[test]
    fn a_line_put_before_twelve_megabytes_of_noise_costs_little() {
        let base: Vec<_> =
            (0..190_000u32).flat_map(|n| Digest::of(n.to_le_bytes()).to_string().into_bytes()).collect();
        let new = [b"one more line\n", base.as_slice()].concat();
        let delta = encode(&base, &new).unwrap();
        assert!(delta.len() < 2000, "{}", delta.len());
        assert!(decode(&base, &delta) == Some(new.clone()));
        assert!(decode(b"another base", &delta) != Some(new));
    }
}
