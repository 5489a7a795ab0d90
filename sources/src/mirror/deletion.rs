//! What a deletion in the management cluster means here. It does no I/O.

use pinnace_crds::Kind;
use serde_json::Value;

use super::source::text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    Order,
    /// The same for a GitRepo, whose bundles are to stay.
    Orphaning,
    /// With the reason to doubt it.
    Accident(&'static str),
}

/// The metadata of what holds an object there. Deleting either deletes all that is in it.
pub(super) struct Holders {
    /// None for a kind that has no CRD. Null, like the other, if it is gone.
    pub definition: Option<Value>,
    pub namespace: Value,
}

/// `metadata` is the object's last. One that is older than its holder has outlived an earlier holder, which was ended by force.
pub(super) fn meaning(kind: Kind, metadata: &Value, orphans: bool, holders: &Holders) -> Meaning {
    let was_deleted = |holder: &Value| {
        let born = metadata["creationTimestamp"].as_str();
        holder.is_null()
            || holder["deletionTimestamp"].is_string()
            || born.is_some_and(|born| born < text(&holder["creationTimestamp"]))
    };
    match kind {
        _ if holders.definition.as_ref().is_some_and(was_deleted) => {
            Meaning::Accident("its CRD was deleted in the management cluster")
        }
        _ if was_deleted(&holders.namespace) => {
            Meaning::Accident("its namespace was deleted in the management cluster")
        }
        Kind::GitRepo if orphans => Meaning::Orphaning,
        Kind::Bundle if orphans => {
            Meaning::Accident("it was deleted in the management cluster with --cascade=orphan")
        }
        _ => Meaning::Order,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_deletion_of_the_object_itself_is_an_order() {
        let born = |year: u32| json!({"creationTimestamp": format!("{year}-01-01T00:00:00Z")});
        let ending = json!({"creationTimestamp": "2020-01-01T00:00:00Z", "deletionTimestamp": "now"});
        let of = |kind, orphans, definition: &Value, namespace: &Value| {
            meaning(
                kind,
                &born(2021),
                orphans,
                &Holders { definition: Some(definition.clone()), namespace: namespace.clone() },
            )
        };
        let sound = born(2021);
        assert_eq!(of(Kind::GitRepo, false, &sound, &sound), Meaning::Order);
        assert_eq!(of(Kind::GitRepo, true, &sound, &sound), Meaning::Orphaning);
        assert!(matches!(of(Kind::Bundle, true, &sound, &sound), Meaning::Accident(_)));
        for lost in [Value::Null, ending, born(2022)] {
            assert!(
                matches!(of(Kind::Cluster, false, &lost, &sound), Meaning::Accident(why) if why.contains("CRD"))
            );
            assert!(
                matches!(of(Kind::GitRepo, true, &sound, &lost), Meaning::Accident(why) if why.contains("namespace"))
            );
        }
    }
}
