//! How simulated clusters differ, and what goes wrong on them. It does no I/O.

use std::str::FromStr;
use std::time::Duration;

use pinnace_crds::{Digest, StringMap, duration, labels};
use pinnace_protocol::parse_wait;

const HOUR: f64 = 3600.0;

#[derive(clap::Args)]
#[command(next_help_heading = "Behaviour")]
pub struct Behaviour {
    /// A label for every simulated Cluster; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = labels::parse_pair, value_delimiter = ',', env = "PINNACE_LABEL")]
    labels: Vec<(String, String)>,
    /// A label whose values are shared out by weight, as in region=eu:3,us:1 or shop=1..500; may be repeated
    #[arg(long = "label-mix", value_name = "KEY=VALUES", value_delimiter = ';', env = "PINNACE_LABEL_MIX")]
    mixes: Vec<Mix>,
    /// How long applying takes: a duration, or a range such as 2s..30s
    #[arg(long, value_name = "RANGE", default_value = "0s", env = "PINNACE_APPLY_DELAY")]
    apply_delay: Span,
    /// The share of versions that fail on a cluster, such as 0.01 or 1%
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = parse_share, env = "PINNACE_FAILURE_RATE")]
    failure_rate: f64,
    /// A version whose files or options have this text fails on every cluster
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new(), env = "PINNACE_FAIL_ON")]
    fail_on: Option<String>,
    /// How often in an hour a cluster reports drift, and then its repair
    #[arg(long, value_name = "PER_HOUR", default_value = "0", value_parser = parse_rate, env = "PINNACE_DRIFT_RATE")]
    drift_rate: f64,
    /// How often in an hour a cluster loses power, to come back as a new process
    #[arg(long, value_name = "PER_HOUR", default_value = "0", value_parser = parse_rate, env = "PINNACE_CHURN")]
    churn: f64,
    /// How long it then stays away
    #[arg(long, value_name = "RANGE", default_value = "30s..5m", env = "PINNACE_DOWNTIME")]
    downtime: Span,
    /// The length of polls from the first on, as for agents that have run for a while [default: they lengthen from 55s]
    #[arg(long, value_name = "DURATION", value_parser = parse_wait, env = "PINNACE_POLL_WAIT")]
    pub poll_wait: Option<Duration>,
    /// With the same seed, each agent has the same labels, delays and faults
    #[arg(long, value_name = "N", default_value = "1", env = "PINNACE_SEED")]
    seed: u64,
}

pub fn parse_rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.0..=1e6).contains(rate)).ok_or("it must be a number from 0 to 1000000")
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let share = text
        .strip_suffix('%')
        .map_or(text.parse(), |percent| percent.parse().map(|percent: f64| percent / 100.0));
    share.ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("it must be from 0 to 1, or from 0% to 100%")
}

#[derive(Clone, Copy)]
struct Span(Duration, Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (least, most) = text.split_once("..").unwrap_or((text, text));
        let [least, most] =
            [least, most].map(|text| duration::parse(text).map_err(|error| error.to_string()));
        let span = Self(least?, most?);
        let is_sound = span.0 <= span.1 && span.1 <= Duration::from_hours(24 * 365);
        is_sound.then_some(span).ok_or("the shorter comes first, and neither may be over a year".into())
    }
}

/// A label's values, each with its weight.
#[derive(Clone)]
struct Mix(String, Vec<(String, u32)>);

impl FromStr for Mix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const MAX_VALUES: u32 = 1_000_000;
        let (key, list) = text.split_once('=').ok_or("write it like region=eu:3,us:1")?;
        let mut values = Vec::new();
        for item in list.split(',').map(str::trim) {
            let (value, weight) = item.split_once(':').unwrap_or((item, "1"));
            let weight = weight.parse().ok().filter(|weight| *weight > 0);
            let weight = weight.ok_or(format!("the weight in {item:?} is not a whole number above 0"))?;
            match value
                .split_once("..")
                .and_then(|(first, last)| first.parse().ok().zip(last.parse::<u32>().ok()))
            {
                Some((first, last))
                    if last < first || last - first >= MAX_VALUES.saturating_sub(values.len() as u32) =>
                {
                    return Err(format!("{value} must rise, and a label has at most {MAX_VALUES} values"));
                }
                Some((first, last)) => {
                    values.extend((first..=last).map(|number| (number.to_string(), weight)))
                }
                None => values.push((value.into(), weight)),
            }
            labels::parse_pair(&format!("{key}={value}")).map_err(|error| error.to_string())?;
        }
        Ok(Self(key.into(), values))
    }
}

/// One agent's luck. A draw depends only on the seed, the agent and what it is for, and so not on timing.
#[derive(Clone, Copy)]
pub struct Dice<'a> {
    behaviour: &'a Behaviour,
    agent: u32,
}

impl Behaviour {
    pub fn dice(&self, agent: u32) -> Dice<'_> {
        Dice { behaviour: self, agent }
    }
}

impl Dice<'_> {
    /// From 0 to just under 1.
    fn draw(self, purpose: std::fmt::Arguments<'_>) -> f64 {
        let digits = Digest::of(format!("{} {} {purpose}", self.behaviour.seed, self.agent)).short(8);
        f64::from(u32::from_str_radix(&digits, 16).unwrap_or(0)) / (f64::from(u32::MAX) + 1.0)
    }

    fn within(self, Span(least, most): Span, purpose: std::fmt::Arguments<'_>) -> Duration {
        if least == most { least } else { least + (most - least).mul_f64(self.draw(purpose)) }
    }

    /// The time to the next of events that come at random. None if none ever comes.
    fn until(self, per_hour: f64, purpose: std::fmt::Arguments<'_>) -> Option<Duration> {
        let seconds = -(1.0 - self.draw(purpose)).ln() * HOUR / per_hour;
        Duration::try_from_secs_f64(seconds).ok().filter(|time| *time < Duration::from_hours(24 * 365))
    }

    pub fn labels(self) -> StringMap {
        let pick = |Mix(key, values): &Mix| {
            let total: f64 = values.iter().map(|(_, weight)| f64::from(*weight)).sum();
            let mut rest = self.draw(format_args!("label {key}")) * total;
            let (value, _) = values.iter().find(|(_, weight)| {
                rest -= f64::from(*weight);
                rest < 0.0
            })?;
            Some((key.clone(), value.clone()))
        };
        self.behaviour.labels.iter().cloned().chain(self.behaviour.mixes.iter().filter_map(pick)).collect()
    }

    pub fn apply_delay(self, turn: u64) -> Duration {
        self.within(self.behaviour.apply_delay, format_args!("apply {turn}"))
    }

    /// `unpack` gives a version's files and options.
    pub fn is_bad<T: Iterator<Item = Vec<u8>>>(self, unpack: impl FnOnce() -> T) -> bool {
        let text = self.behaviour.fail_on.as_ref();
        text.is_some_and(|text| unpack().any(|json| String::from_utf8_lossy(&json).contains(text)))
    }

    pub fn fails(self, bundle: &str, generation: i64) -> bool {
        let rate = self.behaviour.failure_rate;
        rate > 0.0 && self.draw(format_args!("fail {bundle} {generation}")) < rate
    }

    pub fn until_drift(self, turn: u64) -> Option<Duration> {
        self.until(self.behaviour.drift_rate, format_args!("drift {turn}"))
    }

    pub fn uptime(self, life: u64) -> Option<Duration> {
        self.until(self.behaviour.churn, format_args!("up {life}"))
    }

    pub fn downtime(self, life: u64) -> Duration {
        self.within(self.behaviour.downtime, format_args!("down {life}"))
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        behaviour: Behaviour,
    }

    fn parse(flags: &str) -> Result<Behaviour, clap::Error> {
        Flags::try_parse_from(format!("sim {flags}").split_whitespace()).map(|flags| flags.behaviour)
    }

    #[test]
    fn draws_follow_their_weights_and_rates() {
        let behaviour =
            parse("--label-mix region=eu:3,us --label-mix shop=1..4 --failure-rate 10% --churn 2 --apply-delay 2s..4s").unwrap();
        let mean =
            |of: &dyn Fn(Dice) -> f64| (0..4000).map(|agent| of(behaviour.dice(agent))).sum::<f64>() / 4000.0;
        for (found, expected) in [
            (mean(&|dice| f64::from(dice.labels()["region"] == "eu")), 0.75),
            (
                mean(&|dice| f64::from(dice.labels()["region"] == "eu" && dice.labels()["shop"] == "4")),
                0.1875,
            ),
            (mean(&|dice| f64::from(dice.fails("app", 1))), 0.1),
            (mean(&|dice| dice.uptime(0).unwrap().as_secs_f64()), 1800.0),
            (mean(&|dice| dice.apply_delay(0).as_secs_f64()), 3.0),
        ] {
            assert!((found / expected - 1.0).abs() < 0.1, "{found} is not near {expected}");
        }
        assert_eq!(behaviour.dice(0).until_drift(0), None);
    }

    #[test]
    fn senseless_flags_are_refused() {
        for flags in [
            "--label-mix region",
            "--label-mix region=eu:0",
            "--label-mix region=e/u",
            "--label-mix shop=9..1",
            "--label-mix shop=0..4294967295",
            "--failure-rate 5",
            "--failure-rate NaN",
            "--churn=-1",
            "--apply-delay 5s..1s",
            "--downtime 99999999h",
        ] {
            assert!(parse(flags).is_err(), "{flags}");
        }
    }
}
