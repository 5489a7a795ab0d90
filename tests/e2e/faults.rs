//! Drives the real programs through seeded faults, and checks what comes of it against a model.
//!
//! `cargo xtask faults` sets `FAULTS` and `SEED` for a long run. A seed fixes what is done, though not how it interleaves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::fixture::*;
use crate::link::Link;

/// The faults between two checks.
const ROUND: usize = 20;
const OBJECTS: usize = 12;
const FLAGS: &str = "--poll-wait 2s";

/// SplitMix64, so that a seed means the same with every version of every crate.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb)]
            .iter()
            .fold(self.0, |z, (shift, factor)| (z ^ z >> shift).wrapping_mul(*factor));
        ((mixed ^ mixed >> 31) % bound as u64) as usize
    }

    fn pause(&mut self, longest_ms: usize) {
        std::thread::sleep(Duration::from_millis(self.below(longest_ms) as u64));
    }
}

/// Each ConfigMap's folder and value. A folder is a bundle, and a chart with hooks if its name starts with `c`.
type Declared = BTreeMap<String, (String, usize)>;

fn next_version(dice: &mut Dice, old: &Declared, number: usize) -> Declared {
    let mut new = old.clone();
    for _ in 0..=dice.below(3) {
        let (object, folder) = (
            format!("o{}", dice.below(OBJECTS)),
            ["r0", "r1", "r2", "r3", "c0", "c1"][dice.below(6)].to_owned(),
        );
        match (dice.below(6), new.get(&object).cloned()) {
            (0, Some(_)) => drop(new.remove(&object)),
            (1, Some((_, value))) => drop(new.insert(object, (folder, value))),
            (2, Some((from, _))) => {
                new.values_mut().filter(|(own, _)| *own == from).for_each(|(own, _)| own.clone_from(&folder))
            }
            (3, Some((from, _))) if dice.below(3) == 0 => new.retain(|_, (own, _)| *own != from),
            (_, known) => drop(new.insert(object, (known.map_or(folder, |(own, _)| own), number))),
        }
    }
    // It tells which version the upstream has.
    new.insert("version".into(), ("v".into(), number));
    new
}

#[derive(Default)]
struct Model {
    /// All that the upstream has taken since the last check, with when each was sent. The first is from before that.
    versions: Vec<(String, Declared)>,
    uids: BTreeMap<String, Value>,
    deleted_by_hand: BTreeSet<String>,
    /// How much of the audit log was checked.
    audited: usize,
}

struct Run {
    site: Site,
    link: Link,
    api_link: Link,
    dice: Dice,
    model: Model,
    counts: BTreeMap<&'static str, usize>,
}

impl Run {
    fn count(&mut self, what: &'static str, count: usize) {
        *self.counts.entry(what).or_default() += count;
    }

    fn declared(&self) -> &Declared {
        &self.model.versions.last().unwrap().1
    }

    /// With `kills`, the upstream dies at some point of the request.
    fn change(&mut self, kills: bool) {
        self.count("bundle changes", 1);
        let (number, old) = (self.counts["bundle changes"], self.declared().clone());
        let (new, directory) = (next_version(&mut self.dice, &old, number), self.site.directory(&[]));
        for (name, (folder, value)) in &new {
            let (is_chart, options) =
                (folder.starts_with('c'), format!("defaultNamespace: {}", self.site.id));
            let file = format!("{}{name}.yaml", if is_chart { "templates/" } else { "" });
            write_files(
                &directory.join(folder),
                &[("fleet.yaml", &options), (&file, &config_map(name, &value.to_string()))],
            );
            if is_chart {
                let hook = |(name, events): (&str, &str)| {
                    let annotations =
                        format!("{{helm.sh/hook: '{events}', helm.sh/hook-delete-policy: hook-succeeded}}");
                    format!(
                        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: hook-{name}-{folder}, annotations: {annotations}}}\n"
                    )
                };
                let hook = [("change", "pre-install,pre-upgrade,post-upgrade"), ("delete", "pre-delete")]
                    .map(hook)
                    .concat();
                write_files(&directory.join(folder), &[SHOP[0], ("templates/hook.yaml", &hook)]);
            }
        }
        let (sent, mut apply) = (now(), self.site.upstream.command("apply set --all-clusters").unwrap());
        let is_acknowledged = std::thread::scope(|scope| {
            let apply = scope.spawn(|| run(apply.arg(&directory), "").unwrap());
            if kills {
                self.dice.pause(150);
                self.site.upstream.restart("").unwrap();
            }
            let output = apply.join().unwrap();
            assert!(kills || output.code == Some(0), "{output:?}");
            output.code == Some(0)
        });
        std::fs::remove_dir_all(directory).unwrap();
        self.count("of them unacknowledged", usize::from(!is_acknowledged));
        if is_acknowledged || self.stored() == new {
            self.model.versions.push((sent, new));
        }
        if kills {
            self.check_writes();
        }
    }

    /// Right after each death of the upstream, since the next apply would hide a loss.
    fn check_writes(&self) {
        assert_eq!(&self.stored(), self.declared(), "a write was lost, or only half made");
    }

    /// What the upstream's Bundles declare.
    fn stored(&self) -> Declared {
        let (bundles, mut declared) = (self.site.admin.get("bundles").unwrap(), Declared::new());
        for bundle in bundles["items"].as_array().unwrap() {
            let folder = bundle["metadata"]["name"].as_str().unwrap().trim_start_matches("set-");
            for file in bundle["spec"]["resources"].as_array().unwrap() {
                let object =
                    pinnace_yaml::read(file["content"].as_str().unwrap().as_bytes()).unwrap().remove(0).value;
                if let Some(value) = object["data"]["key"].as_str() {
                    declared.insert(
                        object["metadata"]["name"].as_str().unwrap().into(),
                        (folder.into(), value.parse().unwrap()),
                    );
                }
            }
        }
        declared
    }

    fn fault(&mut self) {
        let object = format!("o{}", self.dice.below(OBJECTS));
        let (http, server) = direct(&self.site.edge);
        let url = format!("{server}/api/v1/namespaces/{}/configmaps/{object}", self.site.id);
        let kind = match self.dice.below(20) {
            0..=4 => {
                self.site.restart_agent(FLAGS);
                "kills of the agent"
            }
            5..=7 => {
                self.site.upstream.restart("").unwrap();
                self.check_writes();
                "kills of the upstream"
            }
            8..=9 => {
                self.change(true);
                "kills of the upstream during an apply"
            }
            10..=11 => {
                self.link.set(|line| line.cut());
                "cuts of the link"
            }
            12..=13 => {
                self.link.set(|line| line.is_stalled = true);
                self.change(false);
                self.dice.pause(1500);
                let is_lost = self.dice.below(2) == 0;
                self.link.set(|line| {
                    line.is_stalled = false;
                    is_lost.then(|| line.cut());
                });
                "stalls of the link"
            }
            14 => {
                self.link.set(|line| line.forget());
                "silent deaths of the link"
            }
            15..=16 => {
                self.api_link.set(|line| line.cut());
                "cuts to the API server"
            }
            17..=18 => {
                let patch = http.patch(url).header("content-type", "application/merge-patch+json");
                answer(patch.body(r#"{"data":{"key":"edited"}}"#));
                "edits by hand"
            }
            _ => {
                answer(http.delete(url));
                self.model.deleted_by_hand.insert(object);
                "deletions by hand"
            }
        };
        self.count(kind, 1);
    }

    /// Nothing is restarted or nudged for this.
    fn converge(&mut self) -> BTreeMap<String, Value> {
        let declared = self.declared().clone();
        let bundles: BTreeSet<_> = declared.values().map(|(folder, _)| format!("set-{folder}")).collect();
        let site = &mut self.site;
        let mut check = || {
            site.agent.check_running()?;
            let deployments = site.admin.get("bundledeployments -A")?["items"].take();
            let states: Vec<_> = deployments
                .as_array()
                .unwrap()
                .iter()
                .map(|it| (it["metadata"]["name"].as_str().unwrap(), &it["status"]["conditions"][2]))
                .collect();
            ensure!(
                states.iter().map(|(name, _)| *name).eq(&bundles)
                    && states.iter().all(|(_, ready)| ready["status"] == "True"),
                "{states:#?}"
            );
            let live = site.edge.get("configmaps -l pinnace/agent")?["items"].take();
            let name = |object: &Value| object["metadata"]["name"].as_str().unwrap().to_owned();
            let read = |object: &Value| {
                let folder = object["metadata"]["labels"]["pinnace/deployment"]
                    .as_str()?
                    .trim_start_matches("set-")
                    .into();
                Some((name(object), (folder, object["data"]["key"].as_str()?.parse().unwrap_or(0))))
            };
            let found: Declared = live.as_array().unwrap().iter().filter_map(read).collect();
            ensure!(found == declared, "the cluster has {found:?}, and should have {declared:?}");

            let heads = site.stored_heads();
            let chunks = |head: &Value| {
                [&head["chunks"], &head["source"][0], &head["source"][1]]
                    .map(|list| list.as_array().map_or(0, Vec::len))
                    .iter()
                    .sum::<usize>()
            };
            let secrets = site.agent_state().run("get secrets -o name")?;
            let expected = 4 + heads.len() + heads.iter().map(chunks).sum::<usize>();
            ensure!(
                heads.len() == bundles.len() && secrets.lines().count() == expected,
                "state has leaked: {secrets}"
            );
            Ok(live
                .as_array()
                .unwrap()
                .iter()
                .map(|object| (name(object), object["metadata"]["uid"].clone()))
                .collect())
        };
        // A silent death, and then the longest of each backoff.
        eventually(&mut check).or_else(|_| eventually(&mut check)).unwrap()
    }

    fn check(&mut self) {
        let (started, uids) = (Instant::now(), self.converge());
        let slowest = self.counts.entry("seconds to converge, at most").or_default();
        *slowest = (*slowest).max(started.elapsed().as_secs() as usize);
        self.check_writes();

        let Model { versions, audited, deleted_by_hand, .. } = &self.model;
        let mut orders: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for [(_, before), (sent, after)] in versions.array_windows() {
            before
                .keys()
                .filter(|name| !after.contains_key(*name))
                .for_each(|name| orders.entry(name).or_default().push(sent));
        }
        for (name, uid) in self.model.uids.iter().filter(|(name, _)| !name.starts_with("hook-")) {
            let may_be_new = orders.contains_key(name.as_str()) || deleted_by_hand.contains(name);
            assert!(may_be_new || uids.get(name) == Some(uid), "{name} was made anew; {versions:#?}");
        }
        let (events, mut deletes) = (self.site.audit(), 0);
        let is_deletion = |event: &&Value| {
            event["verb"].as_str().unwrap().starts_with("delete")
                && event["responseStatus"]["code"].as_u64().is_none_or(|code| code < 400)
        };
        for event in events[*audited..].iter().filter(|event| event["verb"] == "patch") {
            let Some(folder) =
                event["objectRef"]["name"].as_str().and_then(|name| name.strip_prefix("hook-delete-"))
            else {
                continue;
            };
            let mut own =
                versions.iter().flat_map(|(_, declared)| declared).filter(|(_, (own, _))| own == folder);
            assert!(
                own.any(|(name, _)| orders.contains_key(name.as_str())),
                "a delete hook ran for a move: {event}; {versions:#?}"
            );
        }
        for event in events[*audited..].iter().filter(is_deletion) {
            let [namespace, name] =
                ["namespace", "name"].map(|key| event["objectRef"][key].as_str().unwrap_or_default());
            if namespace.ends_with("-agent") && name.starts_with("pinnace-") || name.starts_with("hook-") {
                continue;
            }
            // Each deletion uses up one version that dropped the object, and that was sent before it.
            let order = orders.get_mut(name).filter(|times| !times.is_empty()).map(|times| times.remove(0));
            assert!(
                order.is_some_and(|sent| sent < event["requestReceivedTimestamp"].as_str().unwrap()),
                "nobody ordered {event}; {versions:#?}"
            );
            deletes += 1;
        }
        self.count("DELETEs, all ordered", deletes);
        self.count("checks", 1);
        self.count(
            "hook objects found at a check",
            uids.keys().filter(|name| name.starts_with("hook-")).count(),
        );
        self.model = Model {
            versions: vec![(now(), self.declared().clone())],
            uids,
            audited: events.len(),
            ..Model::default()
        };
    }
}

/// As the audit log writes it, so that times compare as text.
fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

#[test]
fn random_faults_lose_no_write_and_delete_nothing_unordered() {
    let setting =
        |name: &str, default: usize| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (faults, seed, started) = (setting("FAULTS", 60), setting("SEED", 1), Instant::now());
    let (link, mut site) = Link::with_site("", FLAGS);
    let api_link = site.reach_cluster_over_a_link();
    site.restart_agent(FLAGS);
    site.edge.run(&format!("create namespace {}", site.id)).unwrap();
    site.edge.apply(&config_map("bystander", "1")).unwrap();
    let model = Model { versions: vec![(now(), Declared::new())], ..Model::default() };
    let mut run = Run { site, link, api_link, dice: Dice(seed as u64), model, counts: BTreeMap::new() };
    (0..8).for_each(|_| run.change(false));
    for fault in 1..=faults {
        if run.dice.below(3) > 0 {
            run.change(false);
        }
        // Mostly within the time that the agent needs for a change, and now and then long enough to finish.
        let longest = [100, 300, 600, 2500][run.dice.below(4)];
        run.dice.pause(longest);
        run.fault();
        if fault % ROUND == 0 || fault == faults {
            run.check();
            eprintln!("{fault} of {faults} faults");
        }
    }
    await_names(&run.site.edge, "configmap bystander", &["bystander"]);
    assert!(run.counts["DELETEs, all ordered"] > 0 || faults < 60, "the run was too tame to show anything");
    println!("{faults} faults with seed {seed}, in {} seconds", started.elapsed().as_secs());
    run.counts.iter().for_each(|(what, count)| println!("{count:6}  {what}"));
}
