//! `pinnace audit`.

use std::time::Duration;

use anyhow::Result;
use pinnace_admin::AuditPage;
use pinnace_crds::{Kind, duration};
use pinnace_terminal::{Output, Tone, cells};

use crate::client::{Connection, route};

const PAGE: usize = 1000;
/// What the log names besides the kinds of objects.
const OTHERS: [&str; 3] = ["Credential", "CA", "Upstream"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Only what was done to this object, or to this kind
    #[arg(value_name = "KIND[/NAME]", value_parser = parse_subject)]
    subject: Option<(&'static str, String)>,
    /// Only what this credential did, or such as token:NAME or gitrepo:NAME
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Only what happened in this time, such as 2h or 7d
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_with_days)]
    since: Option<Duration>,
    /// How many of the newest entries to show, or 0 for all
    #[arg(long, value_name = "N", default_value = "50")]
    limit: usize,
    /// All namespaces that you may see, as without -n
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

fn parse_subject(text: &str) -> Result<(&'static str, String), String> {
    let (word, name) = text.split_once('/').unwrap_or((text, ""));
    // `kubectl get -o name` adds the group.
    let word = word.split_once('.').map_or(word, |(kind, _)| kind);
    let kinds = Kind::ALL.iter().map(|kind| kind.name()).chain(OTHERS);
    let is_it =
        |kind: &&str| [word, word.trim_end_matches('s')].iter().any(|word| kind.eq_ignore_ascii_case(word));
    let kind = kinds
        .clone()
        .find(is_it)
        .ok_or_else(|| format!("the kinds are {}", Vec::from_iter(kinds).join(", ").to_lowercase()))?;
    Ok((kind, name.into()))
}

pub async fn run(
    Arguments { subject, actor, since, limit, output, connection, .. }: Arguments,
) -> Result<()> {
    // Credentials are in no namespace, so only -n narrows it.
    let namespace = connection.namespace.clone().unwrap_or_default();
    let (client, (kind, name), actor) =
        (connection.open().await?, subject.unwrap_or_default(), actor.unwrap_or_default());
    let since =
        since.map_or(0, |since| pinnace_store::now().saturating_sub_unsigned(since.as_secs())).to_string();
    let (mut log, limit) = (AuditPage::default(), if limit == 0 { usize::MAX } else { limit });
    while log.entries.len() < limit {
        let (before, count) =
            (log.entries.last().map_or("", |last| &last.id), PAGE.min(limit - log.entries.len()).to_string());
        let query = [
            ("namespace", &*namespace),
            ("home", &client.namespace),
            ("kind", kind),
            ("name", &name),
            ("actor", &actor),
            ("since", &since),
            ("before", before),
            ("limit", &count),
        ];
        match client.read::<AuditPage>(&route("audit", &query)).await?.entries {
            none if none.is_empty() => break,
            more => log.entries.extend(more),
        }
    }
    crate::print_exactly(&output.show(&log, |screen, log| {
        let rows = log.entries.iter().rev().map(|it| {
            let object = format!("{}/{}", it.kind.to_lowercase(), it.name);
            cells![
                Tone::Faint.of(&it.time),
                &it.actor,
                &it.source,
                &it.action,
                &it.namespace,
                object.trim_end_matches('/'),
                &it.detail
            ]
        });
        let heads = ["TIME", "ACTOR", "SOURCE", "ACTION", "NAMESPACE", "OBJECT", "DETAIL"]
            .map(|head| Tone::Strong.of(head));
        screen.table("", [heads.into()].into_iter().chain(rows).collect());
    }))
}
