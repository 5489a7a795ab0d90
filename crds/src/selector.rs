//! Label selectors.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{StringMap, labels};

record! {
    /// Matches the objects whose labels meet every entry. An empty selector matches all.
    struct LabelSelector {
        /// Labels that must have exactly these values.
        match_labels: StringMap,
        /// Further tests, which must all hold.
        match_expressions: Vec<Requirement>,
    }
}

/// A test of one label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// How to test it: `In`, `NotIn`, `Exists` or `DoesNotExist`.
    pub operator: Operator,
    /// The values for `In` and `NotIn`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// As kubectl's `-l` takes it, in braces.
impl std::fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let exact = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let tests = self.match_expressions.iter().map(Requirement::to_string);
        write!(f, "{{{}}}", exact.chain(tests).collect::<Vec<_>>().join(","))
    }
}

impl std::fmt::Display for Requirement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.operator, &self.key, self.values.join(",")) {
            (Operator::In, key, values) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, key, values) => write!(f, "{key} notin ({values})"),
            (Operator::Exists, key, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, key, _) => write!(f, "!{key}"),
        }
    }
}

impl LabelSelector {
    /// Each test that these labels fail, with its key.
    pub fn unmet<'a>(&'a self, labels: &'a StringMap) -> impl Iterator<Item = (&'a str, String)> {
        let exact = self.match_labels.iter().filter(|(key, value)| labels.get(*key) != Some(value));
        let tests = self.match_expressions.iter().filter(|test| !test.matches(labels));
        exact
            .map(|(key, value)| (&**key, format!("{key}={value}")))
            .chain(tests.map(|test| (&*test.key, test.to_string())))
    }

    pub fn matches(&self, labels: &StringMap) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.matches(labels))
    }

    /// Refuses a selector that could not mean what its author wanted.
    pub fn check(&self) -> Result<(), String> {
        labels::check(&self.match_labels).map_err(|error| error.to_string())?;
        for Requirement { key, operator, values } in &self.match_expressions {
            labels::check_key(key).map_err(|error| error.to_string())?;
            values
                .iter()
                .try_for_each(|value| labels::check_value(value))
                .map_err(|error| error.to_string())?;
            match (operator, values.is_empty()) {
                (Operator::In | Operator::NotIn, true) => {
                    return Err(format!("{operator:?} on {key:?} needs values"));
                }
                (Operator::Exists | Operator::DoesNotExist, false) => {
                    return Err(format!("{operator:?} on {key:?} takes no values"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Requirement {
    fn matches(&self, labels: &StringMap) -> bool {
        let value = labels.get(&self.key);
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn any_labels() -> impl Strategy<Value = StringMap> {
        prop::collection::btree_map("[abc]", "[xy]?", 0..3)
    }

    fn holds(key: &str, operator: Operator, values: &[String], labels: &StringMap) -> bool {
        let test = Requirement { key: key.into(), operator, values: values.into() };
        LabelSelector { match_expressions: vec![test], ..LabelSelector::default() }.matches(labels)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn operators_come_in_opposites(labels in any_labels(), key in "[abc]", values in prop::collection::vec("[xy]?", 1..3)) {
            let is_in = holds(&key, Operator::In, &values, &labels);
            prop_assert_eq!(is_in, values.iter().any(|value| labels.get(&key) == Some(value)));
            prop_assert_ne!(is_in, holds(&key, Operator::NotIn, &values, &labels));
            prop_assert_eq!(holds(&key, Operator::Exists, &[], &labels), labels.contains_key(&key));
            prop_assert_ne!(holds(&key, Operator::DoesNotExist, &[], &labels), labels.contains_key(&key));
        }

        #[test]
        fn a_selector_needs_all_of_its_parts(labels in any_labels(), wanted in any_labels(), absent in "[abc]") {
            let expected = !labels.contains_key(&absent)
                && wanted.iter().all(|(key, value)| holds(key, Operator::In, std::slice::from_ref(value), &labels));
            let test = Requirement { key: absent, operator: Operator::DoesNotExist, values: Vec::new() };
            let selector = LabelSelector { match_labels: wanted, match_expressions: vec![test] };
            prop_assert_eq!(selector.matches(&labels), expected);
            prop_assert!(LabelSelector::default().matches(&labels));
        }
    }
}
