//! Keeps reports small and printable. The agent bounds what it sends, and the upstream bounds it
//! again, since a cluster's words are copied into the status of objects that all clusters share.

use pinnace_crds::{AgentStatus, AnyValue, DeploymentReport, KeptResource, MAX_LISTED, ObjectRef};

const MAX_NAME: usize = 253;
const MAX_MESSAGE: usize = 1024;
const MAX_NODE_NAMES: usize = 3;
const MAX_CAPABILITIES: usize = 64;
const MAX_DEPLOYED: usize = 1000;
/// Small enough that no sum over a fleet overflows.
const MAX_COUNT: i64 = 1 << 24;

pub trait Bounded {
    fn bound(&mut self);
}

/// Cuts text to `limit` bytes on one line, without the control characters that a terminal obeys.
pub fn shorten(text: &mut String, limit: usize) {
    if text.contains(char::is_control) {
        *text = text.replace(char::is_control, " ");
    }
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit.saturating_sub(3)));
        text.push_str("...");
    }
}

/// Returns whether entries were dropped.
fn cut<T>(list: &mut Vec<T>, limit: usize, each: impl FnMut(&mut T)) -> bool {
    let too_long = list.len() > limit;
    list.truncate(limit);
    list.iter_mut().for_each(each);
    too_long
}

fn name(text: &mut String) {
    shorten(text, MAX_NAME);
}

fn message(text: &mut String) {
    shorten(text, MAX_MESSAGE);
}

fn count(number: &mut i64) {
    *number = (*number).clamp(0, MAX_COUNT);
}

impl Bounded for ObjectRef {
    fn bound(&mut self) {
        [&mut self.api_version, &mut self.kind, &mut self.namespace, &mut self.name]
            .into_iter()
            .for_each(name);
    }
}

impl Bounded for KeptResource {
    fn bound(&mut self) {
        self.object.bound();
        [&mut self.bundle, &mut self.reason].into_iter().for_each(name);
    }
}

impl Bounded for DeploymentReport {
    fn bound(&mut self) {
        name(&mut self.applied_deployment_id);
        [&mut self.error, &mut self.waiting].into_iter().for_each(message);
        self.resource_counts.each_mut().for_each(count);
        count(&mut self.waiting_prunes);
        let dropped = [
            cut(&mut self.non_ready_status, MAX_LISTED, |entry| {
                entry.object.bound();
                [&mut entry.uid, &mut entry.summary.state].into_iter().for_each(name);
                cut(&mut entry.summary.message, 3, |text| shorten(text, MAX_MESSAGE / 2));
            }),
            cut(&mut self.modified_status, MAX_LISTED, |entry| {
                entry.object.bound();
                message(&mut entry.message);
                // Half a patch is no patch.
                if entry.patch.len() > MAX_MESSAGE {
                    entry.patch.clear();
                }
                message(&mut entry.patch);
            }),
            cut(&mut self.added_fields, MAX_LISTED, |entry| {
                entry.object.bound();
                name(&mut entry.manager);
                cut(&mut entry.fields, MAX_LISTED, name);
            }),
            cut(&mut self.held_resources, MAX_LISTED, Bounded::bound),
            cut(&mut self.kept_resources, MAX_LISTED, Bounded::bound),
            cut(&mut self.warnings, MAX_LISTED, message),
            cut(&mut self.exports, pinnace_crds::MAX_EXPORTS, |export| {
                let is_long = |AnyValue(value): &mut AnyValue| {
                    pinnace_crds::depth(value) > 8
                        || value.to_string().len() > pinnace_crds::MAX_SHOWN_EXPORT_BYTES
                };
                if export.value.take_if(is_long).is_some() {
                    export.message = "its value is too long to show here".into();
                }
                export.value.take_if(|_| export.secret);
                [&mut export.name, &mut export.message].into_iter().for_each(name);
            }),
        ];
        self.incomplete_state |= dropped.contains(&true);
    }
}

impl Bounded for AgentStatus {
    fn bound(&mut self) {
        self.last_seen.clear();
        [&mut self.namespace, &mut self.trust, &mut self.version, &mut self.upgrade_obstacle]
            .into_iter()
            .for_each(name);
        self.ready_nodes.iter_mut().chain(&mut self.non_ready_nodes).for_each(count);
        cut(&mut self.capabilities, MAX_CAPABILITIES, name);
        cut(&mut self.ready_node_names, MAX_NODE_NAMES, name);
        cut(&mut self.non_ready_node_names, MAX_NODE_NAMES, name);
        cut(&mut self.orphaned_deployments, MAX_LISTED, name);
        cut(&mut self.deployed, MAX_DEPLOYED, |entry| {
            [&mut entry.name, &mut entry.uid, &mut entry.deployment_id, &mut entry.message]
                .into_iter()
                .for_each(name)
        });
        cut(&mut self.kept_resources, MAX_LISTED, Bounded::bound);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_cut_to_size_and_says_so() {
        let mut report = DeploymentReport {
            error: "é\x1b[2J".repeat(999),
            warnings: vec!["w".into(); 11],
            ..Default::default()
        };
        report.resource_counts.ready = i64::MAX;
        report.bound();
        assert!(report.error.len() <= MAX_MESSAGE && !report.error.contains('\x1b'));
        assert_eq!(
            (report.warnings.len(), report.incomplete_state, report.resource_counts.ready),
            (10, true, MAX_COUNT)
        );
    }
}
