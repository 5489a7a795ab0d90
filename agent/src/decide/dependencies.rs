//! Whether `dependsOn` lets a deployment start on a new version.

use std::collections::HashSet;

use pinnace_crds::{Dependency, State};

use super::claims::Claims;

/// What stands in the way: the deployments, and a sentence for each cause.
pub fn unmet(claims: &Claims, deployment: &str, dependencies: &[Dependency]) -> (Vec<String>, Vec<String>) {
    let (mut awaited, mut causes) = (Vec::new(), Vec::new());
    for Dependency { reference, bundles } in dependencies {
        let present: Vec<_> =
            bundles.iter().filter_map(|name| Some((name, claims.state_of(name)?))).collect();
        match &reference.selector {
            _ if !present.is_empty() => {}
            None => causes.push(format!("bundle {}, which is not deployed to this cluster", reference.name)),
            Some(selector) => causes.push(format!(
                "a bundle that matches {}, and this cluster has none",
                serde_json::to_string(selector).unwrap_or_default()
            )),
        }
        let accepted = if reference.accepted_states.is_empty() {
            &[State::Ready][..]
        } else {
            &reference.accepted_states
        };
        for (name, state) in present.into_iter().filter(|(_, state)| !accepted.contains(state)) {
            // A version that has worked beside the dependency's live one needs no newer.
            let live_state = claims.live_state_of(name).filter(|_| claims.is_proven(deployment));
            if live_state.is_some_and(|state| accepted.contains(&state)) {
                continue;
            }
            awaited.push(name.clone());
            causes.push(format!("bundle {name}, which is {state}"));
        }
    }
    (awaited, causes)
}

/// A chain of waiting deployments that leads back to this one.
pub fn cycle(claims: &Claims, deployment: &str) -> Option<String> {
    let (mut chains, mut seen) = (vec![vec![deployment]], HashSet::new());
    while let Some(chain) = chains.pop() {
        for next in claims.awaited_by(chain.last()?) {
            let chain = [&chain[..], &[next.as_str()]].concat();
            if next == deployment {
                return Some(chain.join(" -> "));
            }
            chains.extend(seen.insert(next).then_some(chain));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use pinnace_crds::Digest;
    use pinnace_protocol::{Desired, Order};
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_dependency_counts_only_at_its_newest_version_and_in_an_accepted_state() {
        let order = |content: &str| Order {
            generation: 1,
            content: Digest::of(content),
            ..Order::for_orphan("db", "")
        };
        let causes = |claims: &Claims, states| {
            unmet(
                claims,
                "app",
                &[from_value(json!({"name": "db", "bundles": ["db"], "acceptedStates": states})).unwrap()],
            )
            .1
        };
        let mut claims = Claims::default();
        assert_eq!(causes(&claims, json!([])), ["bundle db, which is not deployed to this cluster"]);
        claims.expect(Desired { deployments: vec![order("new")], ..Desired::default() });
        claims.note_state("db", order("old").version(), State::Ready);
        assert_eq!(causes(&claims, json!([])), ["bundle db, which is WaitApplied"]);
        claims.note_state("db", order("new").version(), State::Modified);
        assert_eq!(causes(&claims, json!([])), ["bundle db, which is Modified"]);
        assert_eq!(causes(&claims, json!(["Ready", "Modified"])), [""; 0]);
    }

    #[test]
    fn a_cycle_is_named_by_those_in_it() {
        let mut claims = Claims::default();
        for (name, awaited) in [("a", "b"), ("b", "c"), ("c", "b")] {
            claims.note_awaited(name, vec![awaited.into()]);
        }
        assert_eq!([cycle(&claims, "a"), cycle(&claims, "b")], [None, Some("b -> c -> b".into())]);
    }
}
