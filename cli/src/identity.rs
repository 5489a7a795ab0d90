//! `pinnace approve`, `deny` and `rotate`: verbs on some objects of one kind.

use anyhow::{Result, bail, ensure};
use clap::CommandFactory;
use clap::error::ErrorKind;
use http::{Method, StatusCode};
use pinnace_crds::Kind;
use serde_json::{Value, json};

use crate::client::{Connection, refusal_code};

#[derive(clap::Args)]
pub struct Selection {
    /// KIND/NAME, or names. The kind may be left out
    #[arg(value_name = "KIND/NAME")]
    objects: Vec<String>,
    /// Those with these labels, as for kubectl
    #[arg(long, short = 'l', value_name = "SELECTOR", value_parser = clap::builder::NonEmptyStringValueParser::new(), conflicts_with = "all")]
    selector: Vec<String>,
    /// All in the namespace
    #[arg(long)]
    all: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Approval {
    /// Let it in under another Cluster than the one with its client ID. This also parts two clones
    #[arg(long)]
    as_new: bool,
    #[command(flatten)]
    selection: Selection,
}

pub async fn approve(Approval { as_new, selection }: Approval) -> Result<()> {
    let kind = selection.objects.first().and_then(|object| object.split('/').next());
    let routes = [
        (Kind::Cluster, "resume"),
        (Kind::Bundle, "removals/bundles/approve"),
        (Kind::GitRepo, "removals/gitrepos/approve"),
    ];
    if let Some((kind, route)) =
        routes.into_iter().find(|(other, _)| kind.is_some_and(|word| is_kind(word, *other)))
    {
        if as_new {
            wrong_usage("--as-new is for ClusterRegistrations");
        }
        return selection.send(route, "approve", kind, json!({})).await;
    }
    selection.send("approve", "approve", Kind::ClusterRegistration, json!({"asNew": as_new})).await
}

pub async fn deny(selection: Selection) -> Result<()> {
    selection.send("deny", "deny", Kind::ClusterRegistration, json!({})).await
}

pub async fn rotate(selection: Selection) -> Result<()> {
    selection.send("rotate", "rotate", Kind::Cluster, json!({})).await
}

fn wrong_usage(usage: &str) -> ! {
    crate::Arguments::command().error(ErrorKind::InvalidValue, usage).exit()
}

/// In any of kubectl's spellings.
fn is_kind(word: &str, kind: Kind) -> bool {
    let word = word.to_lowercase();
    [&kind.name().to_lowercase(), kind.plural()]
        .contains(&word.strip_suffix(&format!(".{}", kind.group())).unwrap_or(&word))
}

fn names(objects: &[String], kind: Kind, is_bulk: bool) -> Result<Vec<String>, String> {
    let (singular, is_kind) = (kind.name().to_lowercase(), |word: &str| is_kind(word, kind));
    let usage = || format!("write {singular}/NAME, or {} with -l or --all", kind.plural());
    let name = |object: &String| match object.split_once('/') {
        Some((word, name)) => is_kind(word).then(|| name.to_owned()),
        None => Some(object.clone()),
    };
    let rest = objects.split_first().filter(|(first, _)| is_kind(first)).map_or(objects, |(_, rest)| rest);
    let names: Option<Vec<_>> = rest.iter().map(name).collect();
    names.filter(|names| names.is_empty() == is_bulk).ok_or_else(usage)
}

impl Selection {
    pub async fn send(self, route: &str, verb: &str, kind: Kind, mut body: Value) -> Result<()> {
        let is_bulk = self.all || !self.selector.is_empty();
        body["names"] =
            names(&self.objects, kind, is_bulk).unwrap_or_else(|usage| wrong_usage(&usage)).into();
        body["selector"] = is_bulk.then(|| self.selector.join(",")).into();
        body["dryRun"] = self.dry_run.into();
        let client = self.connection.open().await?;
        let hint = if route == "approve" {
            "; for Clusters that a restore holds, write cluster/NAME, or clusters with -l or --all; for removals, bundle/NAME or gitrepo/NAME"
        } else {
            ""
        };
        let reply = match client.write(Method::POST, &client.own_route(route), &body).await {
            Err(error) if refusal_code(&error) == Some(StatusCode::NOT_FOUND) => bail!("{error}{hint}"),
            reply => reply?,
        };

        let outcomes = reply["outcomes"].as_array().map(Vec::as_slice).unwrap_or_default();
        let (singular, mut left) = (kind.name().to_lowercase(), 0);
        for outcome in outcomes {
            let [name, message] = ["name", "message"].map(|key| outcome[key].as_str().unwrap_or_default());
            if outcome["done"] == true {
                crate::print(&format!(
                    "{singular}/{name} {message}{}",
                    if self.dry_run { " (dry run)" } else { "" }
                ))?;
            } else {
                say!("{singular}/{name} is left as it is: {message}");
                left += 1;
            }
        }
        if outcomes.is_empty() {
            say!("there is nothing to {verb} in the namespace {}{hint}", client.namespace);
        }
        ensure!(left == 0, "{left} of {} left undone", outcomes.len());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_alone_needs_a_flag_and_a_name_takes_none() {
        let read = |words: &str, is_bulk| {
            let words: Vec<_> = words.split(' ').map(String::from).collect();
            names(&words, Kind::Cluster, is_bulk).ok().map(|names| names.join(" "))
        };
        for words in ["a b", "cluster/a clusters/b", "Cluster a b", "cluster.fleet.cattle.io/a cluster/b"] {
            assert_eq!((read(words, false).as_deref(), read(words, true)), (Some("a b"), None));
        }
        assert_eq!((read("clusters", true).as_deref(), read("clusters", false)), (Some(""), None));
        assert_eq!(read("bundle/a", false), None);
        assert_eq!(
            (names(&[], Kind::Cluster, true).ok(), names(&[], Kind::Cluster, false).ok()),
            (Some(Vec::new()), None)
        );
    }
}
