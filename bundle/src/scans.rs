//! What an image scan's settings must meet, and what they mean.

use pinnace_crds::schema::FieldError;
use pinnace_crds::{CommitSpec, ImagePolicy, ImageScanSpec, duration, names};
use pinnace_template::{Data, Template};
use serde_json::json;

const DEFAULT_MESSAGE: &str = r#"Update images{{ "\n" }}{{ range .Images }}{{ "\n" }}{{ . }}{{ end }}"#;

/// The rules that the schema cannot state.
pub fn check_scan(spec: &ImageScanSpec, prefix: &str) -> Vec<FieldError> {
    let image = spec.image.trim();
    let is_image = !image.is_empty()
        && !image.contains("://")
        && !image.contains(char::is_whitespace)
        && image.split_once('@').is_none_or(|(_, digest)| digest.starts_with("sha"));
    let is_secret = spec.secret_ref.iter().all(|secret| names::is_subdomain(&secret.name));
    let order =
        spec.policy.alphabetical.as_ref().map(|policy| policy.order.to_lowercase()).unwrap_or_default();
    let rules = [
        (
            "image",
            (!is_image).then(|| {
                "must be like registry.example.com/team/app, without a scheme or a login".to_owned()
            }),
        ),
        (
            "tagName",
            spec.tag_name.contains(':').then(|| "must have no colon, which a marker puts after it".into()),
        ),
        (
            "interval",
            duration::parse(&spec.interval)
                .err()
                .filter(|_| !spec.interval.is_empty())
                .map(|error| error.to_string()),
        ),
        ("secretRef.name", (!is_secret).then(|| "must be the name of a Secret".into())),
        (
            "policy.alphabetical.order",
            (!["", "asc", "desc"].contains(&order.as_str())).then(|| "must be asc or desc".into()),
        ),
        ("policy.semver.range", newest_tag(&spec.policy, [].into_iter()).err()),
    ];
    rules.into_iter().filter_map(|(key, why)| Some(FieldError::new(format!("{prefix}{key}"), why?))).collect()
}

/// With both orders, `semver` counts.
pub fn newest_tag<'a>(
    policy: &ImagePolicy,
    tags: impl Iterator<Item = &'a str>,
) -> Result<Option<&'a str>, String> {
    let range = match (&policy.semver, &policy.alphabetical) {
        (None, Some(by)) if by.order.eq_ignore_ascii_case("asc") => return Ok(tags.min()),
        (None, Some(_)) => return Ok(tags.max()),
        (semver, _) => {
            semver.as_ref().map(|by| by.range.trim()).filter(|range| !range.is_empty()).unwrap_or("*")
        }
    };
    pinnace_template::highest(tags, range)
        .map_err(|_| format!("{range:?} is not a range such as ^1.2 or \">=1.0 <2\""))
}

pub fn commit_message(spec: &CommitSpec, images: &[&str], files: &[&str]) -> Result<String, String> {
    let text = if spec.message_template.trim().is_empty() { DEFAULT_MESSAGE } else { &spec.message_template };
    let data = Data::from(&json!({"Images": images, "Files": files}));
    Template::parse_usual(text).and_then(|template| template.render(&data)).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_policy_picks_its_own_newest() {
        let tags = ["1.10", "1.10.0", "1.9.0", "2.0.0-rc.1", "latest", "v0.3.1"];
        for (policy, expected) in [
            (json!({}), Some("1.10.0")),
            (json!({"semver": {"range": "<1.10"}}), Some("1.9.0")),
            (json!({"semver": {"range": "0.x"}, "alphabetical": {}}), Some("v0.3.1")),
            (json!({"semver": {"range": ">=1.0.0-0"}}), Some("2.0.0-rc.1")),
            (json!({"semver": {"range": "^3"}}), None),
            (json!({"alphabetical": {}}), Some("v0.3.1")),
            (json!({"alphabetical": {"order": "ASC"}}), Some("1.10")),
        ] {
            assert_eq!(newest_tag(&serde_json::from_value(policy).unwrap(), tags.into_iter()), Ok(expected));
        }
    }
}
