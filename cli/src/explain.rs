//! `pinnace explain`.

use anyhow::Result;
use pinnace_bundle::{Part, Setting, Wire};
use pinnace_overview::{Entry, Explanation};
use pinnace_terminal::{Cell, Output, Screen, Tone, cells, count, digits};

use crate::client::{Connection, encode, route};
use crate::status::parts::{self, Listing};

const MAX_VALUE_BYTES: usize = 60;

#[derive(clap::Args)]
pub struct Arguments {
    /// The bundle's name, or NAMESPACE/NAME
    bundle: String,
    /// A cluster's name or display name, or NAMESPACE/NAME [default: count over all clusters]
    cluster: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(Arguments { bundle, cluster, output, connection }: Arguments) -> Result<()> {
    let (client, cluster) = (connection.open().await?, cluster.unwrap_or_default());
    let (bundle, cluster) = (
        bundle.strip_prefix("bundle/").unwrap_or(&bundle),
        cluster.strip_prefix("cluster/").unwrap_or(&cluster),
    );
    let (namespace, bundle) = bundle.split_once('/').unwrap_or((&client.namespace, bundle));
    let path = format!("namespaces/{}/explain/{}", encode(namespace), encode(bundle));
    let explanation = client.read(&route(&path, &[("cluster", cluster)])).await?;
    crate::print_exactly(&output.show(&explanation, draw))
}

fn entry(entry: &Entry) -> Vec<Cell> {
    let verdict = match (entry.part, entry.matches.unwrap_or(0), entry.applies.unwrap_or(0)) {
        _ if entry.near_miss => Tone::Bad.of("near miss"),
        (Some(Part::Applies), ..) => Tone::Good.of("applies"),
        (Some(Part::Vetoes), ..) => Tone::Bad.of("vetoes"),
        (Some(Part::Unused), ..) => Tone::Busy.of("unused"),
        (Some(Part::Misses), ..) => Tone::Faint.of("no match"),
        (None, 0, _) => Tone::Busy.of("no cluster"),
        (None, matches, applies) if matches == applies => count(matches, "cluster").into(),
        (None, matches, applies) => format!("{} of {} matches", digits(applies), digits(matches)).into(),
    };
    cells![verdict, &entry.title, Tone::Faint.of(&entry.criteria), &entry.why]
}

fn setting(Setting { path, value, origin, template }: &Setting) -> Vec<Cell> {
    let mut value = value.to_string();
    pinnace_protocol::shorten(&mut value, MAX_VALUE_BYTES);
    cells![
        path,
        value,
        Tone::Faint.of(if template.is_empty() {
            format!("from {origin}")
        } else {
            format!("from {origin}: {template}")
        })
    ]
}

fn wire(Wire { direction, name, from, to, value, note }: &Wire) -> Vec<Vec<Cell>> {
    let mut state = value.as_ref().map_or(note.clone(), |value| format!("= {value}"));
    pinnace_protocol::shorten(&mut state, if value.is_some() { MAX_VALUE_BYTES } else { usize::MAX });
    let lines = to.iter().map(|to| format!("to {to}")).chain((!state.is_empty()).then_some(state));
    [cells![format!("{direction} {name}"), format!("from {from}")]]
        .into_iter()
        .chain(lines.map(|line| cells!["", line]))
        .collect()
}

fn draw(screen: &mut Screen, it: &Explanation) {
    screen.line(cells![Tone::Strong.of(&it.summary)]);
    screen.table(
        "  ",
        [format!("it is in namespace {}, from {}", it.namespace, it.source)]
            .iter()
            .chain(&it.remarks)
            .map(|line| cells![line])
            .collect(),
    );
    screen.section("Targets, in their order", it.entries.iter().map(entry));
    screen.section("Options", it.options.iter().map(setting));
    screen.section("Imports and exports", it.wiring.iter().flat_map(wire));
    match &it.values {
        Some(values) => screen.section("Values, over the chart's own", values.iter().map(setting)),
        None => {
            screen.section("Values", it.deployment.as_ref().map(|_| cells!["a viewer does not see them"]))
        }
    }
    screen
        .section("Deployment", it.deployment.iter().flat_map(|line| parts::deployment(line, &it.namespace)));
    screen.section("It waits, since", it.waits_for.iter().map(|why| cells![why]));
    Listing::WHOLE.causes(screen, &it.causes);
}
