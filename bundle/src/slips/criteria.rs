//! Finds labels and names in criteria that have been retyped into ones that no cluster has.
//!
//! The clusters would lose their customization, or an exception would no longer hold. An ordinary target that loses
//! clusters is left to the brake on removals, which can be released.

use std::collections::BTreeMap;

use pinnace_crds::schema::FieldError;
use pinnace_crds::{DeploymentOptions, LabelSelector, Operator, TargetMatch};

use super::spelling::is_a_keystroke_from;
use super::version::Version;
use crate::Candidate;
use crate::targeting::customizations;

/// Each of the old ones is compared with each of the new.
const MAX_TERMS: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Cluster,
    Group,
    ClusterLabel,
    GroupLabel,
}

/// One thing that criteria ask about.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    subject: Subject,
    /// A name, or a label's key.
    word: String,
    value: Option<String>,
}

struct Edit {
    old: Term,
    new: Term,
    /// The entry that has the new term.
    path: String,
    is_old_in_use: bool,
}

/// The edits that look like slips. It is shown the clusters one by one.
pub struct Retyped(Vec<Edit>);

impl Retyped {
    pub fn between(deployed: &Version<'_>, new: &Version<'_>) -> Self {
        Self::of_terms(&terms(deployed), &terms(new))
    }

    /// For a ClusterGroup, of which only the exceptions count.
    pub fn between_selectors(deployed: &LabelSelector, new: &LabelSelector) -> Self {
        let terms = |selector| {
            let mut terms = Terms::new();
            for term in label_terms(selector, Subject::ClusterLabel, Scope::Exceptions) {
                terms.entry(term).or_default().push("spec.selector".into());
            }
            terms
        };
        Self::of_terms(&terms(deployed), &terms(new))
    }

    fn of_terms(before: &Terms, after: &Terms) -> Self {
        let lost = before.iter().filter(|(term, paths)| after.get(term).map_or(0, Vec::len) < paths.len());
        let gained =
            Vec::from_iter(after.iter().filter(|(term, _)| !before.contains_key(term)).take(MAX_TERMS));

        let mut edits = Vec::new();
        for (old, _) in lost.take(MAX_TERMS) {
            for (new, paths) in gained.iter().filter(|(new, _)| new.is_slip_for(old)) {
                let path = paths.first().cloned().unwrap_or_default();
                edits.push(Edit { old: old.clone(), new: (*new).clone(), path, is_old_in_use: false });
            }
        }
        edits.truncate(MAX_TERMS);
        Self(edits)
    }

    /// No further cluster can change the outcome.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn see(&mut self, cluster: &Candidate<'_>) {
        self.0.retain(|edit| !edit.new.fits(cluster));
        for edit in &mut self.0 {
            edit.is_old_in_use |= edit.old.fits(cluster);
        }
    }

    pub fn slip(self) -> Option<FieldError> {
        let Edit { old, new, path, .. } = self.0.into_iter().find(|edit| edit.is_old_in_use)?;
        let why = format!(
            "no cluster has {new}, and the deployed version has {old} there; did you mean that? If not, \
             remove the old one first, or wait until a cluster has the new one"
        );
        Some(FieldError::new(path, why))
    }
}

impl Term {
    fn is_slip_for(&self, old: &Self) -> bool {
        let is_value_retyped = match (&self.value, &old.value) {
            (Some(new), Some(old)) => is_a_keystroke_from(new, old) || was_read_as(new, old),
            _ => false,
        };
        let is_word_retyped = self.value == old.value && is_a_keystroke_from(&self.word, &old.word);
        self.subject == old.subject && (is_word_retyped || self.word == old.word && is_value_retyped)
    }

    fn fits(&self, cluster: &Candidate<'_>) -> bool {
        let is_among = |labels: &pinnace_crds::StringMap| {
            labels.get(&self.word).is_some_and(|value| self.value.as_ref().is_none_or(|own| own == value))
        };
        match self.subject {
            Subject::Cluster => {
                cluster.matches(&TargetMatch { cluster_name: self.word.clone(), ..Default::default() })
            }
            Subject::Group => cluster.groups.iter().any(|(name, _)| *name == self.word),
            Subject::ClusterLabel => is_among(cluster.labels),
            Subject::GroupLabel => cluster.groups.iter().any(|(_, labels)| is_among(labels)),
        }
    }
}

impl std::fmt::Display for Term {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let subject = match self.subject {
            Subject::Cluster => "the name",
            Subject::Group => "the group",
            Subject::ClusterLabel => "the label",
            Subject::GroupLabel => "a group with the label",
        };
        write!(f, "{subject} {}", self.word)?;
        self.value.iter().try_for_each(|value| write!(f, "={value}"))
    }
}

/// Whether `old` is what becomes of `new` as a number, as Fleet reads a label without quotes.
fn was_read_as(new: &str, old: &str) -> bool {
    pinnace_yaml::read_one(new.as_bytes())
        .is_ok_and(|(value, _)| value.as_number().is_some_and(|it| it.to_string() == old))
}

/// Each with the entries that have it.
type Terms = BTreeMap<Term, Vec<String>>;

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    All,
    /// Only those that keep clusters out.
    Exceptions,
}

fn terms(version: &Version<'_>) -> Terms {
    let mut terms = Terms::new();
    for (index, target) in version.spec.targets.iter().enumerate() {
        let is_custom = index < customizations(&version.spec)
            || target.do_not_deploy
            || target.options != DeploymentOptions::default();
        let path = version.title(index);

        for term in criteria_terms(&target.criteria, if is_custom { Scope::All } else { Scope::Exceptions }) {
            terms.entry(term).or_default().push(path.clone());
        }
    }
    terms
}

fn criteria_terms(criteria: &TargetMatch, scope: Scope) -> Vec<Term> {
    let mut terms = Vec::new();
    for (subject, name) in
        [(Subject::Cluster, &criteria.cluster_name), (Subject::Group, &criteria.cluster_group)]
    {
        if scope == Scope::All && !name.is_empty() {
            terms.push(Term { subject, word: name.clone(), value: None });
        }
    }
    if let Some(selector) = &criteria.cluster_selector {
        terms.extend(label_terms(selector, Subject::ClusterLabel, scope));
    }
    if let Some(selector) = &criteria.cluster_group_selector {
        terms.extend(label_terms(selector, Subject::GroupLabel, scope));
    }
    terms
}

fn label_terms(selector: &LabelSelector, subject: Subject, scope: Scope) -> Vec<Term> {
    let term =
        |key: &String, value: Option<&String>| Term { subject, word: key.clone(), value: value.cloned() };
    let mut terms = Vec::new();

    if scope == Scope::All {
        terms.extend(selector.match_labels.iter().map(|(key, value)| term(key, Some(value))));
    }
    for test in &selector.match_expressions {
        if scope == Scope::All || matches!(test.operator, Operator::NotIn | Operator::DoesNotExist) {
            terms.extend(test.values.iter().map(|value| term(&test.key, Some(value))));
            terms.extend(test.values.is_empty().then(|| term(&test.key, None)));
        }
    }
    terms
}
