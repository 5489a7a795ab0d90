//! What one bundle's change would do to each cluster, with those that get the same grouped together.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use pinnace_bundle::{Candidate, Choice, Imposed, Recipe, ValuesError, choose, definition};
use pinnace_crds::{Bundle, BundleSpec, Cluster, DeploymentOptions, Digest, labels};
use pinnace_render::{Object, Renderer, Role, Tree, tree};
use serde::Serialize;

use super::gather::{Pair, World};
use super::mask::Mask;
use super::objects::{self, ObjectChange};
use crate::offline::Offline;

/// Those of a spec's keys that say whether and when a cluster gets it.
const SETTINGS: [&str; 6] =
    ["paused", "rolloutStrategy", "dependsOn", "targets", "targetRestrictions", "targetCustomizationMode"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    /// The new version cannot be templated or rendered for them.
    Fail,
    Lose,
    Gain,
    Alter,
    /// They get a new version whose objects are those of the old.
    Same,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Effect {
    pub change: Change,
    /// False for those beyond `--max-renders`.
    pub rendered: bool,
    pub note: String,
    /// A unified diff of the options, the values aside.
    pub options: String,
    pub objects: Vec<ObjectChange>,
}

#[derive(Serialize)]
pub struct Group {
    #[serde(flatten)]
    pub effect: Effect,
    pub clusters: Vec<pinnace_overview::ClusterName>,
}

#[derive(Serialize)]
pub struct BundleOutlook {
    pub name: String,
    /// `create`, `update`, `delete` or `none`.
    pub change: &'static str,
    pub settings: Vec<&'static str>,
    pub paused: bool,
    pub unchanged: usize,
    pub groups: Vec<Group>,
    /// What would hold it up, or change the order in which clusters get it.
    pub warnings: Vec<String>,
}

impl BundleOutlook {
    pub fn differs(&self) -> bool {
        ["create", "delete"].contains(&self.change)
            || !self.settings.is_empty()
            || self.groups.iter().any(|group| group.effect.change != Change::Same)
    }
}

/// The digest of what shapes a cluster's objects, or why its templates fail.
type Variant = Result<Digest, String>;

/// A bundle before or after the change.
struct Side<'a> {
    /// It says where the bundle goes.
    bundle: &'a Bundle,
    /// It says what they get there.
    spec: &'a BundleSpec,
    files: Tree,
    reach: Vec<&'a str>,
    /// With whether Helm reads its values, and what it gives all clusters if they cannot differ.
    recipes: HashMap<Choice, (Recipe, bool, Option<Variant>)>,
    warnings: BTreeSet<String>,
}

impl<'a> Side<'a> {
    fn new(bundle: &'a Bundle, stand_in: Option<&'a BundleSpec>, world: &'a World) -> Result<Self> {
        let spec = stand_in.unwrap_or(&bundle.spec);
        Ok(Self {
            bundle,
            spec,
            files: tree::decode(spec.resources.clone())?,
            reach: world.reach(bundle),
            recipes: HashMap::new(),
            warnings: BTreeSet::new(),
        })
    }

    /// None if the cluster does not get it.
    fn choice(&self, cluster: &Cluster, candidate: &Candidate<'_>) -> Option<Choice> {
        choose(&self.bundle.spec, candidate)
            .filter(|_| self.reach.contains(&cluster.metadata.namespace.as_str()))?;
        Some(Choice::regardless(self.spec, candidate))
    }

    fn options(&mut self, choice: &Choice, cluster: &Cluster) -> Result<DeploymentOptions, String> {
        let (recipe, reads_values, _) = self.recipes.entry(choice.clone()).or_insert_with(|| {
            let recipe = Recipe::new(choice.options(self.spec));
            let reads_values = Renderer::new(self.files.clone(), recipe.without_values())
                .is_ok_and(|renderer| renderer.uses_helm());
            (recipe, reads_values, None)
        });
        let hide = |error: ValuesError| Mask::of(&cluster.spec.template_values).hide(&error.to_string());
        let options = recipe.options_for(&cluster.into(), &mut 0).map_err(hide)?;
        Ok(if *reads_values {
            options
        } else {
            DeploymentOptions { imports: options.imports, ..recipe.without_values() }
        })
    }

    fn variant(&mut self, choice: &Choice, cluster: &Cluster) -> Variant {
        if let Some((.., Some(shared))) = self.recipes.get(choice) {
            return shared.clone();
        }
        let variant = self
            .options(choice, cluster)
            .map(|options| Digest::of(serde_json::to_vec(&options).unwrap_or_default()));
        self.recipes
            .entry(choice.clone())
            .and_modify(|(recipe, _, shared)| *shared = (!recipe.varies()).then(|| variant.clone()));
        variant
    }

    fn render(
        &mut self,
        choice: &Choice,
        cluster: &Cluster,
        offline: &Offline,
        is_upgrade: bool,
    ) -> Result<(DeploymentOptions, Vec<Object>), String> {
        let options = self.options(choice, cluster)?;
        let mask = mask_for(cluster, [&options]);
        let render =
            offline.render(&self.bundle.metadata.name, self.files.clone(), options.clone(), is_upgrade);
        let (render, forbidden) = render.map_err(|error| mask.hide(&format!("{error:#}")))?;

        self.warnings.extend(render.warnings.iter().map(|warning| mask.hide(warning)));
        forbidden.map_or(Ok((options, render.objects)), |why| Err(mask.hide(&why)))
    }
}

/// Hides those of the cluster's `templateValues` that went into these options.
fn mask_for<'a>(cluster: &Cluster, options: impl IntoIterator<Item = &'a DeploymentOptions>) -> Mask {
    let filled: Vec<_> =
        options.into_iter().map(|options| (&options.helm.values, &options.imports)).collect();
    Mask::of(&cluster.spec.template_values).used_in(&serde_json::to_string(&filled).unwrap_or_default())
}

/// The clusters whose two variants are the same.
struct Case<'a> {
    choices: [Option<Choice>; 2],
    clusters: Vec<&'a Cluster>,
}

/// A removal keeps what either the deployed or the newest options would.
fn keep_also(deployed: &mut DeploymentOptions, newest: &DeploymentOptions) {
    deployed.keep_resources = deployed.keep_resources.max(newest.keep_resources);
    deployed.delete_crd_resources = deployed.delete_crd_resources.min(newest.delete_crd_resources);
    deployed.delete_data_resources = deployed.delete_data_resources.min(newest.delete_data_resources);
    deployed.delete_namespace = deployed.delete_namespace.min(newest.delete_namespace);
}

fn effect(sides: &mut [Option<Side<'_>>; 2], case: &Case<'_>, offline: Option<&Offline>) -> Effect {
    let change = match case.choices {
        [None, _] => Change::Gain,
        [_, None] => Change::Lose,
        _ => Change::Alter,
    };
    let mut effect = Effect {
        change,
        rendered: offline.is_some(),
        note: String::new(),
        options: String::new(),
        objects: Vec::new(),
    };
    let (Some(offline), Some(cluster), [old, new]) = (offline, case.clusters.first(), sides) else {
        return effect;
    };
    let render = |side: &mut Option<Side<'_>>, choice: &Option<Choice>| {
        Some(side.as_mut()?.render(choice.as_ref()?, cluster, offline, change == Change::Alter))
    };
    let [had, gets] = &case.choices;
    let after = match render(new, gets).transpose() {
        Ok(after) => after,
        Err(note) => return Effect { change: Change::Fail, note, ..effect },
    };
    let before = render(old, had).transpose().unwrap_or_else(|why| {
        effect.note =
            format!("what they have now cannot be rendered here, so nothing is compared with: {why}");
        None
    });
    let has_objects = |objects: &[Object]| objects.iter().any(|object| object.role == Role::Managed);
    if let Some(((old, had), (new, gets))) = before.as_ref().zip(after.as_ref()) {
        if has_objects(had) && !has_objects(gets) && new.allow_empty != Some(true) {
            return Effect {
                change: Change::Fail,
                note: "it has no objects, so agents would refuse it; set allowEmpty to prune them all".into(),
                ..effect
            };
        }
        effect.options = objects::compare_options(old, new);
    }
    let is_removal = change == Change::Lose;
    let mut deciding =
        after.as_ref().or(before.as_ref()).map(|(options, _)| options.clone()).unwrap_or_default();
    if let Some(newest) = new.as_ref().filter(|_| is_removal) {
        keep_also(&mut deciding, &newest.bundle.spec.options);
    }
    let mask = mask_for(cluster, before.iter().chain(&after).map(|(options, _)| options));
    let [had, gets] = [before, after].map(|side| side.unwrap_or_default().1);
    effect.objects = objects::compare(had, gets, &deciding, is_removal, mask);
    if change == Change::Alter
        && effect.objects.is_empty()
        && effect.options.is_empty()
        && effect.note.is_empty()
    {
        effect.change = Change::Same;
    }
    effect
}

pub fn foresee(
    Pair { name, old, stand_in, new }: &Pair,
    world: &World,
    offline: &Offline,
    max_renders: usize,
) -> Result<BundleOutlook> {
    let both = old.as_ref().zip(new.as_ref());
    // A rollback lasts until the files or the options change.
    let lasting =
        both.filter(|(old, new)| definition(&old.spec) == definition(&new.spec)).zip(stand_in.clone());
    let lasting = lasting.map(|((_, new), earlier)| {
        pinnace_bundle::stand_in(earlier, &new.spec, &Imposed::noted_in(&new.metadata))
    });
    let side = |bundle, stand_in| Side::new(bundle, stand_in, world);
    let mut sides = [
        old.as_ref().map(|old| side(old, stand_in.as_ref())).transpose()?,
        new.as_ref().map(|new| side(new, lasting.as_ref())).transpose()?,
    ];
    let has_same_files = matches!(&sides, [Some(old), Some(new)] if old.files == new.files);

    let (mut cases, mut places, mut unchanged) = (Vec::<Case<'_>>::new(), HashMap::new(), 0);
    let mut effects = BTreeMap::<_, Vec<&Cluster>>::new();
    for cluster @ Cluster { metadata, .. } in &world.clusters {
        let groups = world.groups.iter().filter(|group| group.metadata.namespace == metadata.namespace);
        let candidate = Candidate::among(&metadata.name, &metadata.labels, groups);
        let [had, gets] = sides.each_mut().map(|side| {
            let (choice, side) = (side.as_ref()?.choice(cluster, &candidate)?, side.as_mut()?);
            Some((side.variant(&choice, cluster), choice))
        });
        let ((before, had), (after, gets)) = (had.unzip(), gets.unzip());
        match (before, after) {
            (None, None) => {}
            (before, after) if before == after && has_same_files => unchanged += 1,
            (_, Some(Err(note))) => {
                let effect = Effect {
                    change: Change::Fail,
                    rendered: true,
                    note,
                    options: String::new(),
                    objects: Vec::new(),
                };
                effects.entry(effect).or_default().push(cluster);
            }
            variants => {
                let place = *places.entry(variants).or_insert(cases.len());
                match cases.get_mut(place) {
                    Some(case) => case.clusters.push(cluster),
                    None => cases.push(Case { choices: [had, gets], clusters: vec![cluster] }),
                }
            }
        }
    }
    // Each pair of choices gets a render before any gets a second.
    let mut turns = HashMap::<_, usize>::new();
    let mut cases =
        Vec::from_iter(cases.into_iter().map(|case| {
            (*turns.entry(case.choices.clone()).and_modify(|turn| *turn += 1).or_default(), case)
        }));
    cases.sort_by_key(|(turn, case)| (*turn, std::cmp::Reverse(case.clusters.len())));
    for (place, (_, case)) in cases.iter().enumerate() {
        effects
            .entry(effect(&mut sides, case, (place < max_renders).then_some(offline)))
            .or_default()
            .extend(&case.clusters);
    }

    sides[1]
        .iter()
        .flat_map(|new| &new.warnings)
        .for_each(|warning| crate::warn(format!("bundle {name}: {warning}")));
    let mut groups = Vec::from_iter(effects.into_iter().map(|(effect, mut clusters)| {
        clusters.sort_by_key(|cluster| (&cluster.metadata.namespace, &cluster.metadata.name));
        let names = clusters.iter().map(|Cluster { metadata, .. }| pinnace_overview::ClusterName {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            display_name: metadata.labels.get(labels::DISPLAY_NAME).unwrap_or(&metadata.name).clone(),
        });
        Group { effect, clusters: names.collect() }
    }));
    groups.sort_by_key(|group| {
        (group.effect.change, !group.effect.rendered, std::cmp::Reverse(group.clusters.len()))
    });
    let [was, is] = [old, new].map(|bundle| {
        serde_json::json!(bundle.as_ref().map(|it| BundleSpec { resources: Vec::new(), ..it.spec.clone() }))
    });
    let change = match (old, new) {
        (None, _) => "create",
        (_, None) => "delete",
        (Some(old), Some(new)) if old.spec == new.spec => "none",
        _ => "update",
    };
    let settings = SETTINGS.into_iter().filter(|key| both.is_some() && was[key] != is[key]).collect();
    Ok(BundleOutlook {
        name: name.clone(),
        change,
        settings,
        paused: is["paused"] == true,
        unchanged,
        groups,
        warnings: Vec::new(),
    })
}
