//! `labelSelector` and `fieldSelector`.

use pinnace_crds::{LabelSelector, Operator, Requirement, StringMap};

use crate::access::Caller;
use crate::error::{ApiError, Result};
use crate::present::Row;
use crate::route::Call;

/// Both are kept as label selectors, the second over the two fields that can be selected on.
pub(crate) struct Filter {
    labels: LabelSelector,
    fields: LabelSelector,
    namespace: String,
    caller: Caller,
}

const NAME: &str = "metadata.name";
const NAMESPACE: &str = "metadata.namespace";

impl Filter {
    pub(crate) fn of(call: &Call) -> Result<Self> {
        let (labels, fields) =
            (parse_labels(&call.params.label_selector)?, parse(&call.params.field_selector)?);
        if let Some(other) =
            fields.match_expressions.iter().find(|test| test.key != NAME && test.key != NAMESPACE)
        {
            return Err(ApiError::bad_request(format!(
                "cannot select on the field {:?}; only {NAME} and {NAMESPACE} work",
                other.key
            )));
        }
        Ok(Self { labels, fields, namespace: call.namespace.clone(), caller: call.caller.clone() })
    }

    /// The one name that can match, if the filter says so.
    pub(crate) fn only_name(&self) -> Option<&str> {
        self.fields.match_expressions.iter().find_map(|test| {
            match (test.key.as_str(), test.operator, test.values.as_slice()) {
                (NAME, Operator::In, [name]) => Some(name.as_str()),
                _ => None,
            }
        })
    }

    pub(crate) fn admits_name(&self, row: &Row) -> bool {
        let (namespace, name) = row.id();
        self.caller.sees(row.tenant())
            && (self.namespace.is_empty() || self.namespace == namespace)
            && self.fields.matches(&[(NAME.into(), name.into()), (NAMESPACE.into(), namespace.into())].into())
    }

    pub(crate) fn tests_labels(&self) -> bool {
        !self.labels.match_expressions.is_empty()
    }

    pub(crate) fn admits_labels(&self, labels: &StringMap) -> bool {
        self.labels.matches(labels)
    }
}

pub(crate) fn parse_labels(text: &str) -> Result<LabelSelector> {
    let labels = parse(text)?;
    labels.check().map_err(|error| ApiError::bad_request(format!("invalid label selector: {error}")))?;
    Ok(labels)
}

pub(crate) fn parse(text: &str) -> Result<LabelSelector> {
    let mut in_set = false;
    let terms = text.split(|c| {
        in_set = c == '(' || in_set && c != ')';
        c == ',' && !in_set
    });
    let read = |term: &str| {
        requirement(term).ok_or_else(|| ApiError::bad_request(format!("cannot read the selector {term:?}")))
    };
    let match_expressions =
        terms.map(str::trim).filter(|_| !text.trim().is_empty()).map(read).collect::<Result<_>>()?;
    Ok(LabelSelector { match_expressions, ..LabelSelector::default() })
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((head, set)) = term.split_once('(') {
        let (key, word) = head.trim().split_once(' ')?;
        let (_, operator) = [("in", Operator::In), ("notin", Operator::NotIn)]
            .into_iter()
            .find(|(name, _)| *name == word.trim())?;
        (key, operator, set.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, Operator::NotIn, vec![value])
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, Operator::In, vec![value])
    } else if let Some(key) = term.strip_prefix('!') {
        (key, Operator::DoesNotExist, Vec::new())
    } else {
        (term, Operator::Exists, Vec::new())
    };
    (!key.trim().is_empty()).then(|| Requirement {
        key: key.trim().into(),
        operator,
        values: values.into_iter().map(|value| value.trim().into()).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form_that_kubectl_sends() {
        let labels = [("env".into(), "prod".into()), ("tier".into(), String::new())].into();
        for (text, expected) in [
            ("", true),
            ("env=prod,tier", true),
            ("env == prod, !site", true),
            ("env in (dev, prod),site notin (a,b),tier=", true),
            ("env!=prod", false),
            ("env notin (dev,prod)", false),
            ("env=prod,!tier", false),
        ] {
            assert_eq!(parse(text).unwrap().matches(&labels), expected, "{text}");
        }
        assert!(
            ["env within (a)", "env in (a", ",", "env=prod,", "=prod", "!"]
                .iter()
                .all(|text| parse(text).is_err())
        );
    }
}
