//! Tries each step of connecting, for someone on site. It neither polls nor enrols, so a running agent is not disturbed.

use std::time::Duration;

use serde::Serialize;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use crate::{Bootstrap, CallError, Credential, Identity, Reason, Upstream, proxy};

const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Serialize)]
pub struct Check {
    pub step: &'static str,
    pub ok: bool,
    pub detail: String,
}

/// Those that were tried, in order.
#[derive(Default, Serialize)]
pub struct Checks(pub Vec<Check>);

impl Checks {
    /// None if it has failed.
    pub fn note<T>(&mut self, step: &'static str, outcome: Result<(T, String), String>) -> Option<T> {
        let (value, detail) = outcome.map_or_else(|why| (None, why), |(value, detail)| (Some(value), detail));
        self.0.push(Check { step, ok: value.is_some(), detail });
        value
    }

    fn pass(&mut self, step: &'static str, detail: impl ToString) -> Option<()> {
        self.note(step, Ok(((), detail.to_string())))
    }

    fn fail(&mut self, step: &'static str, why: impl ToString) -> Option<()> {
        self.note(step, Err(why.to_string()))
    }

    async fn reach(&mut self, place: &str) -> Option<()> {
        let found = in_time(lookup_host(place))
            .await
            .map(Vec::from_iter)
            .map_err(|why| format!("cannot look up {place}: {why}"));
        let listed = |addresses: &[std::net::SocketAddr]| {
            Vec::from_iter(addresses.iter().map(|it| it.ip().to_string())).join(", ")
        };
        let addresses = self
            .note("name", found.map(|found| (found.clone(), format!("{place} is at {}", listed(&found)))))?;
        let mut failure = "it has no address".to_owned();
        for address in addresses {
            match in_time(TcpStream::connect(address)).await {
                Ok(_) => return self.pass("connection", format!("{address} takes connections")),
                Err(why) => failure = format!("cannot connect to {address}: {why}"),
            }
        }
        self.fail("connection", failure)
    }

    /// `identity` is None where the agent has none yet, or it cannot be read.
    pub async fn connect(&mut self, bootstrap: &Bootstrap, identity: Option<&Identity>) -> Option<()> {
        let (url, proxy) = (reqwest::Url::parse(&bootstrap.url).ok()?, proxy::for_url(&bootstrap.url).ok()?);
        let has_proxy = proxy.is_some();
        let with_port =
            |proxy: String| if proxy.ends_with(']') || !proxy.contains(':') { proxy + ":80" } else { proxy };
        // With a proxy, the first two steps are about that.
        self.reach(&proxy.map_or(format!("{}:{}", url.host_str()?, url.port_or_known_default()?), with_port))
            .await?;

        let upstream =
            Upstream::new(bootstrap, identity.unwrap_or(&Identity::new(Credential::generate_short())));
        let upstream = upstream.inspect_err(|error| _ = self.fail("tls", error)).ok()?;
        let mut outcome = upstream.announced_trust().await;
        if matches!(outcome, Err(CallError::WrongCa { .. })) {
            upstream.ask_for_the_other_certificate();
            outcome = upstream.announced_trust().await;
        }
        match &outcome {
            Ok(_) | Err(CallError::Refused(_) | CallError::Garbled { .. }) => {
                self.pass("tls", "its certificate is trusted")
            }
            Err(error @ (CallError::Unreachable { .. } | CallError::Silent { .. }))
                if has_proxy && !error.to_string().contains("certificate") =>
            {
                self.fail("proxy", error)
            }
            Err(error) => self.fail("tls", error),
        }?;
        match &outcome {
            Err(error) if error.reason() != Some(Reason::UnknownCredential) => self.fail("upstream", error),
            _ => self.pass("upstream", "a Pinnace upstream answers"),
        }?;
        match (outcome, identity.map(|identity| identity.in_use().digest().fingerprint())) {
            (Ok(_), Some(fingerprint)) => {
                self.pass("credential", format!("the upstream knows {fingerprint}"))
            }
            (_, Some(fingerprint)) => self.fail(
                "credential",
                format!("the upstream does not know {fingerprint}, so the agent must enrol or be approved"),
            ),
            (_, None) => self.fail("credential", "none could be read from the cluster"),
        }
    }
}

async fn in_time<T>(step: impl Future<Output = std::io::Result<T>>) -> Result<T, String> {
    let outcome =
        timeout(DEADLINE, step).await.map_err(|_| format!("no answer in {} seconds", DEADLINE.as_secs()))?;
    outcome.map_err(|error| error.to_string())
}
