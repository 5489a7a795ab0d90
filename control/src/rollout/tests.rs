use std::collections::BTreeMap;

use pinnace_crds::State;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::mark::{Need, Stage};
use super::{Counts, Key, Mark, Roll};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

    #[test]
    fn moving_the_borders_gives_the_partitions_that_cutting_anew_would(
        steps in prop::collection::vec((prop::collection::vec(("[a-f]{1,2}", 0..4usize), 0..12), 1..9usize), 1..25),
    ) {
        let (mut roll, mut model) = (Roll::default(), BTreeMap::new());
        roll.reshape(&super::Strategy::new(serde_json::from_str(r#"{"maxUnavailable": 1}"#).unwrap()));
        for (changes, size) in steps {
            for (name, kind) in changes {
                let stage = [Stage::Ready, Stage::Failing, Stage::Waiting(Need::Update)].get(kind).copied();
                let (key, mark) = (Key::new(name.into(), "".into()), stage.map(|stage| Mark { state: State::Ready, stage, is_down: kind == 1, is_outdated: kind == 2, is_exposed: kind == 1, is_excused: false }));
                roll.set(&key, mark, None);
                model.remove(&key);
                model.extend(mark.map(|mark| (key, mark)));
            }
            roll.cut(size as i64);
            let all = Vec::from_iter(model.clone());
            prop_assert_eq!(roll.partitions().len(), all.len().div_ceil(size).max(1));
            for (index, chunk) in all.chunks(size).enumerate() {
                let mut counts = Counts::default();
                chunk.iter().for_each(|(_, mark)| counts += (*mark).into());
                let first = chunk.iter().find(|(_, mark)| mark.stage == Stage::Waiting(Need::Update)).map(|(key, _)| key.clone());
                prop_assert_eq!((roll.partition(index), roll.next_waiting(index, Need::Update)), (counts, first));
            }
        }
    }
}
