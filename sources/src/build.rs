//! Fetches a commit, and reads its bundles. It blocks.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use pinnace_bundle::{Built, Checkout, Fetcher, Idle, MAX_BUNDLES, Reader};
use pinnace_crds::{Bundle, BundlePath, ImageScanSpec, MAX_CONTENT_BYTES, labels};

use crate::impose;
use crate::plan::Plan;

/// All of a commit's bundles are in memory until they are stored together.
const MAX_COMMIT_BYTES: usize = 2 * MAX_CONTENT_BYTES;
const MAX_SCANS: usize = 1000;

/// What to fetch.
#[derive(Clone)]
pub(crate) struct Tip {
    pub reference: String,
    /// The commit that it was seen at, or the revision as it is written.
    pub name: String,
}

#[derive(Default)]
pub(crate) struct Reading {
    pub commit: String,
    /// By name, each with its folder.
    pub bundles: BTreeMap<String, (String, Bundle)>,
    /// By name.
    pub scans: BTreeMap<String, ImageScanSpec>,
    /// A folder, and why it gave no bundle.
    pub faults: Vec<(String, String)>,
    pub warnings: Vec<String>,
    /// This and the next are as in [`pinnace_bundle::Found`].
    pub missing: Vec<String>,
    pub passed_over: Vec<PathBuf>,
    pub idle: Vec<Idle>,
}

/// Says what to do about git's commonest complaints.
pub(crate) fn advise(mut why: String) -> String {
    let remedies = [
        ("could not read Username", "name a Secret with username and password in spec.clientSecretName"),
        ("Authentication failed", "check the Secret's username and password"),
        (
            "Host key verification failed",
            "put the server's key, as `ssh-keyscan` prints it, in the Secret as known_hosts",
        ),
        (
            "Permission denied (",
            "the Secret needs an ssh-privatekey that the server knows, without a passphrase",
        ),
        ("certificate", "if the server has a CA of its own, put that in spec.caBundle"),
    ];
    let remedy = remedies.iter().find(|(sign, _)| why.contains(sign));
    // What git adds to ssh's reason is the same for all of them.
    why.truncate(
        why.find("fatal: Could not read from remote repository")
            .filter(|at| *at > "git: ".len())
            .unwrap_or(why.len()),
    );
    let why = why.split_whitespace().filter(|word| !word.starts_with("@@")).collect::<Vec<_>>().join(" ");
    remedy.map_or(why.clone(), |(_, remedy)| format!("{}; {remedy}", why.trim_end_matches('.')))
}

/// How a status names what is followed.
pub(crate) fn following(plan: &Plan, reference: &str) -> String {
    format!("{}#{reference}", pinnace_bundle::shown(&plan.spec.repo))
}

/// `earlier` is what was followed before. A default is chosen once, so that pushing or deleting `master` switches nothing.
pub(crate) fn look(plan: &Plan, earlier: &str) -> Result<Tip, String> {
    let spec = &plan.spec;
    let (fetcher, branch) =
        (Fetcher::sealed(plan.access.clone())?, spec.branch.trim_start_matches("refs/heads/"));
    let own = format!("refs/heads/{branch}");
    let defaults = ["refs/heads/master", "HEAD"];
    let chosen = defaults.into_iter().find(|reference| following(plan, reference) == earlier);
    let references: &[&str] = match &chosen {
        _ if !branch.is_empty() => &[&own],
        Some(chosen) => std::slice::from_ref(chosen),
        None => &defaults,
    };
    match fetcher.look(references).map_err(advise)? {
        Some((reference, name)) => Ok(Tip { reference, name }),
        None if branch.is_empty() => {
            Err("the repository is empty, or has lost its default branch; push that, or set spec.branch"
                .into())
        }
        None => {
            Err(format!("the repository has no branch {branch}; a tag or a commit goes in spec.revision"))
        }
    }
}

pub(crate) fn build(plan: &Plan, tip: &Tip) -> Result<Reading, String> {
    let fetcher = Fetcher::sealed(plan.access.clone())?;
    let checkout = fetcher.repository(&tip.reference).map_err(advise)?;
    read_all(plan, &checkout, fetcher)
}

pub(crate) fn read_all(plan: &Plan, checkout: &Checkout, fetcher: Fetcher) -> Result<Reading, String> {
    let (found, mut bytes, mut names) = (checkout.find(&plan.spec), 0, HashMap::new());
    let mut reading = Reading {
        commit: checkout.commit.clone(),
        faults: found.faults,
        missing: found.missing,
        passed_over: found.passed_over,
        ..Reading::default()
    };
    let mut reader = Reader::new(plan.spec.targets.clone(), fetcher);
    for place in &found.places {
        let outcome = read(plan, checkout, &mut reader, place);
        let mut withheld = std::mem::take(&mut reader.fetcher.withheld);
        withheld.dedup();
        match outcome {
            Ok(family) => {
                for Built { bundle, image_scans, .. } in family {
                    reading.scans.extend(image_scans);
                    bytes += bundle.spec.resources.iter().map(|file| file.content.len()).sum::<usize>();
                    reading.add(&place.base, bundle, &mut names);
                }
                if names.len() > MAX_BUNDLES {
                    return Err(format!(
                        "a GitRepo may have at most {MAX_BUNDLES} bundles, its installations included"
                    ));
                }
                if bytes > MAX_COMMIT_BYTES {
                    return Err(format!(
                        "its bundles may take at most {} MiB together; split the GitRepo",
                        MAX_COMMIT_BYTES >> 20
                    ));
                }
                if reading.scans.len() > MAX_SCANS {
                    return Err(format!("a GitRepo may have at most {MAX_SCANS} imageScans"));
                }
            }
            Err(why)
                if wants_a_login(&why) && plan.spec.helm_secret_name.is_empty() && withheld.is_empty() =>
            {
                reading
                    .faults
                    .push((place.base.clone(), format!("{why}; a chart's login goes in spec.helmSecretName")))
            }
            Err(why) => reading.faults.push((
                place.base.clone(),
                [why].iter().chain(withheld.first()).cloned().collect::<Vec<_>>().join("; "),
            )),
        }
        // They go first, since only the first few are shown.
        reading.warnings.splice(..0, withheld);
    }
    // Its parent has the fault. A blueprint that has lost its mark by a slip must not go to the clusters by itself.
    reading.bundles.retain(|_, (folder, _)| {
        reading.faults.is_empty() || !reader.blueprints.has(&checkout.root().join(folder))
    });
    reading.complete(plan);
    reading.idle = reader.blueprints.take_idle();
    reading
        .idle
        .iter_mut()
        .for_each(|idle| (idle.folder, idle.why) = (checkout.show(&idle.folder), checkout.show(&idle.why)));
    reading.warnings.extend(reader.warnings.iter().map(|warning| checkout.show(warning)));
    Ok(reading)
}

/// As Helm and our own downloads word a 401. The number alone could be a line, a port or part of a digest.
fn wants_a_login(why: &str) -> bool {
    ["401 unauthorized", "status code 401"].iter().any(|words| why.to_lowercase().contains(words))
}

fn read(
    plan: &Plan,
    checkout: &Checkout,
    reader: &mut Reader,
    place: &BundlePath,
) -> Result<Vec<Built>, String> {
    if let Some(access) = &mut reader.fetcher.access {
        access.charts = plan.charts_by_path.get(&place.base).unwrap_or(&plan.access.charts).clone();
    }
    let (mut family, mut has_objects) = (checkout.read(reader, &plan.metadata.name, place)?, false);
    for built in &mut family {
        impose::impose(plan, &checkout.commit, &mut built.bundle);
        built.bundle.metadata.annotations.insert(labels::FOLDER.into(), shown(&place.base).into());
        has_objects |= pinnace_bundle::inspect(built, &mut reader.warnings)
            .map_err(|error| checkout.show(&error.to_string()))?;
    }
    let why = if !has_objects && !family.is_empty() && !plan.spec.bundles.is_empty() {
        // One that a search finds may be just the parent of others.
        "it has no objects; a folder in it with a fleet.yaml needs an entry of its own in spec.bundles"
    } else if !plan.may_scan && family.iter().any(|built| !built.image_scans.is_empty()) {
        "it has imageScans, which take `pinnace serve --scan-images`; give that, or remove them"
    } else {
        return Ok(family);
    };
    Err(format!("{}: {why}", shown(&place.base)))
}

pub(crate) fn shown(folder: &str) -> &str {
    if folder.is_empty() { "." } else { folder }
}

impl Reading {
    /// For when all are read, since they may name each other.
    fn complete(&mut self, plan: &Plan) {
        let unread = Vec::from_iter(self.faults.iter().map(|(folder, _)| folder.as_str()));
        let bundles = self.bundles.values_mut().map(|(folder, bundle)| (folder.as_str(), bundle));
        let mut faults = pinnace_bundle::complete_names(bundles.collect(), &unread);
        for (name, (folder, bundle)) in &mut self.bundles {
            match impose::admit(plan, bundle) {
                Ok(warnings) => self
                    .warnings
                    .extend(warnings.iter().map(|warning| format!("{}: {warning}", shown(folder)))),
                Err(why) => faults.push((name.clone(), why)),
            }
        }
        self.withhold(faults);
    }

    /// Takes these bundles out, each for its reason.
    pub(crate) fn withhold(&mut self, faults: Vec<(String, String)>) {
        for (name, why) in faults {
            if let Some((folder, bundle)) = self.bundles.remove(&name) {
                let is_installed = bundle.metadata.annotations.contains_key(labels::INSTALLED_BY);
                let which = if is_installed { format!("bundle {name}: ") } else { String::new() };
                self.faults.push((folder.clone(), format!("{}: {which}{why}", shown(&folder))));
            }
        }
    }

    /// Of several with one name, none is taken: the wrong one would replace another's objects. `first` has the folder that
    /// each name came from first.
    fn add(&mut self, folder: &str, bundle: Bundle, first: &mut HashMap<String, String>) {
        let name = bundle.metadata.name.clone();
        let Some(other) = first.get(&name) else {
            first.insert(name.clone(), folder.into());
            return drop(self.bundles.insert(name, (folder.into(), bundle)));
        };
        self.bundles.remove(&name);
        let why = format!(
            "the bundles of {} and {} would both be named {name}; set name in one fleet.yaml",
            shown(other),
            shown(folder)
        );
        self.faults.push((folder.into(), why));
    }
}
