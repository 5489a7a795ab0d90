//! Durations as Kubernetes resources spell them: `90s`, `24h`, `1h30m`.

use std::time::Duration;

use jiff::SignedDuration;

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration; write it like 90s, 15m, 24h or 1h30m")]
pub struct InvalidDuration(String);

/// A negative duration reads as zero, since resources give both the same meaning.
pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let duration: SignedDuration = text.parse().map_err(|_| InvalidDuration(text.to_owned()))?;
    Ok(duration.try_into().unwrap_or_default())
}

/// For flags whose times are long: it also takes whole days, such as `90d`.
pub fn parse_with_days(text: &str) -> Result<Duration, InvalidDuration> {
    let days = text.strip_suffix('d').and_then(|days| days.parse::<u32>().ok());
    days.map_or_else(|| parse(text), |days| Ok(Duration::from_secs(u64::from(days) * 86_400)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_forms_that_resources_use() {
        for (text, seconds) in [("0", 0), ("0s", 0), ("240h0m0s", 864_000), ("1.5h", 5400), ("-1s", 0)] {
            assert_eq!(parse(text).unwrap().as_secs(), seconds, "{text}");
        }
        for text in ["", "5", "1d", "soon"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
