//! The agent on a real API server, beside kubectl and Fleet's agent.
//!
//! Three of ours share one API server and one wait: one has the usual work, one ten times the objects, and
//! one the usual work and then a large render.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use pinnace_tests::{Process, Upstream, program, start_agent};
use serde_json::{Value, json};

use super::admin::Admin;
use super::edge::{Edge, Work};
use super::fleet::Fleet;
use super::table::{Table, Target};
use super::{Bench, median, usage};

const IDLE: Duration = Duration::from_mins(10);
/// Until an agent that has just finished counts as idle.
const SETTLE: Duration = Duration::from_secs(30);

/// An upstream of ours, and its one agent.
struct Site {
    agent: Process,
    upstream: Upstream,
    admin: Admin,
}

impl Site {
    fn start(folder: &Path, name: &str, edge: &Edge) -> Result<Self> {
        let upstream = Upstream::start(&folder.join(name), "")?;
        let (values, flags) = (upstream.token("bench", "")?, format!("--namespace agent-{name}"));
        let mut agent = start_agent(&values, &edge.kubectl(), &flags, &folder.join(format!("{name}.log")))?;
        agent.await_log("connected to the upstream")?;
        Ok(Self { agent, admin: Admin::new(&upstream.kubectl.kubeconfig)?, upstream })
    }

    fn with(self, work: Work, namespace: &str) -> Result<Self> {
        work.publish(&self.admin, namespace).and_then(|()| work.await_ready(&self.admin)).map(|()| self)
    }

    /// Adds two bundles, of which one imports a value from the other.
    fn with_an_import(self) -> Result<Self> {
        let (schema, name) = (json!({"type": "string", "pattern": "^[a-z]+$"}), "wired");
        let export =
            json!({"name": name, "from": {"kind": "ConfigMap", "jsonPath": ".data.key"}, "schema": schema});
        let (from, to) =
            (json!({"bundle": "exports", "export": name}), json!({"kind": "ConfigMap", "field": "data.key"}));
        for (list, entry) in [
            ("exports", export),
            ("imports", json!({"name": name, "from": from, "to": to, "schema": schema})),
        ] {
            let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": list}, "data": {"key": list}});
            let resources = json!([{"name": "a.json", "content": object.to_string()}]);
            let spec = json!({"defaultNamespace": name, "targets": [{"clusterSelector": {}}], "resources": resources, list: [entry]});
            self.admin.create("Bundle", list, spec).and_then(|()| self.admin.await_ready(list, 1))?;
        }
        Ok(self)
    }
}

/// A chart of CRDs, as the largest real ones are. Each renders to half a megabyte.
fn large_chart(crds: usize) -> Value {
    let template = format!(
        "{{{{- range $kind := until {crds} }}}}\n---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n\
         metadata: {{name: large{{{{ $kind }}}}s.example.com}}\nspec:\n  group: example.com\n  scope: Namespaced\n  \
         names: {{kind: Large{{{{ $kind }}}}, plural: large{{{{ $kind }}}}s}}\n  versions:\n  - name: v1\n    served: true\n    storage: true\n    \
         schema:\n      openAPIV3Schema:\n        type: object\n        properties:\n{{{{- range $field := until 2300 }}}}\n          \
         field{{{{ $field }}}}:\n            type: string\n            description: It is {{{{ print $kind $field | sha256sum }}}} or {{{{ print $field $kind | sha256sum }}}}\n\
         {{{{- end }}}}\n{{{{- end }}}}\n"
    );
    let chart = "{apiVersion: v2, name: large, version: 1.0.0}";
    let resources = json!([{"name": "Chart.yaml", "content": chart}, {"name": "templates/crds.yaml", "content": template}]);
    json!({"defaultNamespace": "large", "targets": [{"clusterSelector": {}}], "resources": resources})
}

/// The seconds to apply the work, and the milliseconds to repair an edit. The work stays on the cluster.
fn race(bench: &Bench, upstream: &Admin, edge: &Edge, work: Work, edits: usize) -> Result<(f64, f64)> {
    let namespace = |round: usize| format!("round-{round}");
    let apply = median(bench.rounds(), |round| {
        if round > 0 {
            work.withdraw(upstream)?;
        }
        let seconds =
            edge.time_to_apply(work, &namespace(round), || work.publish(upstream, &namespace(round)))?;
        work.await_ready(upstream).map(|()| seconds)
    })?;
    // Fleet's agent begins to watch only after a while.
    std::thread::sleep(bench.idle(SETTLE).min(SETTLE / 3));
    Ok((apply, median(edits, |turn| edge.time_to_repair(work, &namespace(bench.rounds() - 1), turn))?))
}

/// What an agent does while it has nothing to do.
struct Idle {
    mebibytes: f64,
    cpu_share: f64,
    writes: f64,
    kilobytes_a_day: f64,
}

/// Starts to count, and returns the means to stop. `port` is the upstream's.
fn watch_idle(agent: u32, edge: &Edge, port: u16, window: Duration) -> Result<impl FnOnce() -> Result<Idle>> {
    let (cpu, writes, traffic) = (usage::cpu_seconds(agent)?, edge.writes()?, usage::traffic(agent, port)?);
    Ok(move || {
        Ok(Idle {
            mebibytes: usage::resident(agent)?,
            cpu_share: 100.0 * (usage::cpu_seconds(agent)? - cpu) / window.as_secs_f64(),
            writes: (edge.writes()? - writes) as f64,
            kilobytes_a_day: usage::traffic(agent, port)?.since(&traffic)? * 86.4 / window.as_secs_f64(),
        })
    })
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let scratch = tempfile::TempDir::with_prefix("pinnace-bench-")?;
    let (folder, window) = (scratch.path(), bench.idle(IDLE));
    let (bundles, secrets, crds, edits) = if bench.small { (2, 50, 1, 3) } else { (20, 5000, 10, 21) };
    let work = Work { bundles, applications: 1 };
    table.add(
        "Stripped binary",
        program("pinnace-agent")?.metadata()?.len() as f64 / 1e6,
        "MB",
        Target::AtMost(12.0),
    );

    eprintln!("{bundles} bundles with {} objects, among {secrets} unrelated Secrets", work.objects());
    let edge = Edge::start(&folder.join("edge"), secrets)?;
    let usual = Site::start(folder, "usual", &edge)?;
    let kubectl = median(bench.rounds(), |round| edge.apply_with_kubectl(work, &format!("kubectl-{round}")))?;
    let (apply, repair) = race(bench, &usual.admin, &edge, work, edits)?;
    let (applying, repairing) = ("From publishing to all applied", "From an edit to its repair");
    table.add(applying, apply, "s", Target::Times(0.5, kubectl, "kubectl"));
    table.add(repairing, repair, "ms", Target::AtMost(100.0));
    let mut peer = None;
    if let Some(mut fleet) = Fleet::start(&folder.join("fleet"))? {
        let edge = Edge::start(&folder.join("fleet-edge"), secrets)?;
        let agent = fleet.start_agent(&edge.folder)?;
        let theirs = race(bench, &fleet.admin, &edge, work, edits.min(7))?;
        table.add(applying, apply, "s", Target::Times(1.0 / 3.0, theirs.0, "Fleet"));
        table.add(repairing, repair, "ms", Target::Times(0.05, theirs.1, "Fleet"));
        peer = Some((agent, edge, fleet));
    }

    let tenfold =
        Site::start(folder, "tenfold", &edge)?.with(Work { applications: 10, ..work }, "tenfold")?;
    let wired = Site::start(folder, "wired", &edge)?.with(work, "beside-wired")?.with_an_import()?;
    let large = Site::start(folder, "large", &edge)?.with(work, "large")?;
    std::thread::sleep(window.min(SETTLE));
    let (id, before) = (large.agent.id(), usage::resident(large.agent.id())?);
    let deploy = || {
        large
            .admin
            .create("Bundle", "large", large_chart(crds))
            .and_then(|()| large.admin.await_ready("large", 1))
    };
    let ((), peak) =
        usage::peak_during(Duration::from_millis(5), || usage::resident_with_children(id), deploy)?;
    table.add("Deploying a 5 MB render: peak, with Helm", peak, "MiB", Target::None);
    table.add("Deploying a 5 MB render: peak, agent alone", usage::peak_resident(id)?, "MiB", Target::None);

    eprintln!("idle for {} s", window.as_secs());
    let ours = watch_idle(usual.agent.id(), &edge, usual.upstream.agent_port, window)?;
    let theirs = peer
        .as_ref()
        .map(|(agent, edge, fleet)| watch_idle(agent.id(), edge, fleet.port()?, window))
        .transpose()?;
    std::thread::sleep(window);
    let (ours, theirs, over) =
        (ours()?, theirs.map(|stop| stop()).transpose()?, format!("over {} s", window.as_secs()));
    table.add("Idle memory", ours.mebibytes, "MiB", Target::AtMost(14.0));
    table.add(
        "Idle memory with ten times the objects",
        usage::resident(tenfold.agent.id())?,
        "MiB",
        Target::AtMost(20.0),
    );
    table.add(
        "Idle memory with an import and its schemas",
        usage::resident(wired.agent.id())?,
        "MiB",
        Target::AtMost(14.0),
    );
    let above = format!("Above its idle memory, {} s after that render", window.as_secs());
    table.add(&above, usage::resident(id)? - before, "MiB", Target::AtMost(2.0));
    table.add(&format!("Idle CPU, {over}"), ours.cpu_share, "% of a core", Target::AtMost(0.1));
    table.add(&format!("Idle writes to the cluster, {over}"), ours.writes, "", Target::AtMost(0.0));
    if let Some(theirs) = theirs {
        table.add("Idle memory", ours.mebibytes, "MiB", Target::Times(0.2, theirs.mebibytes, "Fleet"));
        table.add(
            &format!("Idle CPU, {over}"),
            ours.cpu_share,
            "% of a core",
            Target::Beside(theirs.cpu_share, "Fleet"),
        );
        let traffic = Target::Beside(theirs.kilobytes_a_day, "Fleet");
        table.add(&format!("Idle TCP to the upstream, {over}"), ours.kilobytes_a_day, "kB a day", traffic);
    }
    Ok(())
}
