//! Opens the Secrets that a released agent has stored. They must always read whole.

use std::collections::{BTreeSet, HashMap};

use pinnace_crds::{Digest, KeptResource};
use pinnace_protocol::Identity;

use super::*;
use crate::contact::Note;
use crate::decide::items;

/// Nothing is dropped, and nothing changes its meaning, if it is written back the same.
fn open<T: DeserializeOwned + Serialize>(secret: &Value) -> T {
    let opened: T = unpack(secret).unwrap();
    assert_eq!(serde_json::to_value(&opened).unwrap(), unpack::<Value>(secret).unwrap());
    opened
}

#[test]
fn all_secrets_of_format_1_read_whole() {
    let list: Value = serde_json::from_str(include_str!("../../golden/secrets-1.json")).unwrap();
    let mut roles = BTreeSet::new();
    let mut records = Vec::new();
    let mut chunks = HashMap::new();

    for secret in items(&list["items"]) {
        let role = text(&secret["metadata"]["labels"][ROLE]).split('-').next().unwrap();
        roles.insert(role);

        match role {
            "head" => records.push(open::<Record>(secret)),
            "identity" => drop(open::<Identity>(secret)),
            "position" => drop(open::<String>(secret)),
            "contact" => drop(open::<Note>(secret)),
            "kept" => assert!(!open::<Vec<KeptResource>>(secret).is_empty()),
            _ => drop(chunks.insert(Digest::of(body(secret).unwrap()), body(secret).unwrap())),
        }
    }

    assert_eq!(Vec::from_iter(roles), ["chunk", "contact", "head", "identity", "kept", "position"]);
    assert!(records.iter().any(|record| record.origin.is_some()));
    assert!(records.iter().any(|record| record.setback.is_some()));

    let in_use: BTreeSet<_> = records.iter().flat_map(Record::chunks).map(|it| it.to_string()).collect();
    assert_eq!(in_use, chunks.keys().map(Digest::to_string).collect());
}
