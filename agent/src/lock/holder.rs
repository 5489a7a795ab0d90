//! Who holds the lock, and what it takes to know that they are gone.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holder {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Pod>,
    host: String,
    machine: String,
    pid: u32,
    /// Tells this process from a later one with its number, also after a reboot.
    started: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// Where another holder's life can be checked.
#[derive(Debug, PartialEq)]
pub enum Whereabouts<'a> {
    /// Among our own processes.
    Here,
    InPod(&'a Pod),
    Unknown,
}

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap_or_default().trim().into()
}

/// None if there is no such process, or it only waits to be reaped.
fn start_of(pid: u32) -> Option<String> {
    let stat = read(&format!("/proc/{pid}/stat"));
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    Some(format!("{}/{}", read("/proc/sys/kernel/random/boot_id"), fields.nth(18)?))
}

impl std::str::FromStr for Pod {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        match *text.split('/').collect::<Vec<_>>() {
            [namespace, name, uid] if ![namespace, name, uid].contains(&"") => {
                Ok(Self { namespace: namespace.into(), name: name.into(), uid: uid.into() })
            }
            _ => Err("write it as NAMESPACE/NAME/UID"),
        }
    }
}

impl Holder {
    pub fn this_process(pod: Option<Pod>) -> Self {
        let pid = std::process::id();
        let (host, machine) = (read("/proc/sys/kernel/hostname"), read("/etc/machine-id"));
        Self { pod, host, machine, pid, started: start_of(pid).unwrap_or_default() }
    }

    /// A host is known by its machine ID too, since DHCP may rename it during a power cut.
    pub fn whereabouts_of<'a>(&self, other: &'a Self) -> Whereabouts<'a> {
        let is_this_host =
            self.host == other.host || !self.machine.is_empty() && self.machine == other.machine;
        match (&self.pod, &other.pod) {
            (Some(own), Some(pod)) if own == pod => Whereabouts::Here,
            (_, Some(pod)) => Whereabouts::InPod(pod),
            (None, None) if is_this_host => Whereabouts::Here,
            (_, None) => Whereabouts::Unknown,
        }
    }

    /// The name of an abstract socket that no other process has.
    pub fn socket(&self) -> String {
        format!("\0pinnace-agent/{}/{}", self.pid, self.started)
    }

    pub fn runs_here(&self) -> bool {
        start_of(self.pid).is_some_and(|started| started == self.started)
    }
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.pod {
            Some(pod) => write!(f, "pod {}/{}", pod.namespace, pod.name),
            None => write!(f, "process {} on {}", self.pid, self.host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_elsewhere_is_never_taken_for_dead() {
        let on = |host: &str, machine: &str, pod: Option<&str>| Holder {
            pod: pod.map(|pod| pod.parse().unwrap()),
            host: host.into(),
            machine: machine.into(),
            ..Holder::default()
        };
        let (own, other) = (Some("n/a/1"), on("h", "", Some("n/a/2")));
        assert_eq!(on("h", "", own).whereabouts_of(&on("h", "", own)), Whereabouts::Here);
        assert!(matches!(on("h", "", own).whereabouts_of(&other), Whereabouts::InPod(_)));
        assert_eq!(on("h", "", own).whereabouts_of(&on("h", "", None)), Whereabouts::Unknown);
        assert_eq!(on("h", "", None).whereabouts_of(&on("g", "", None)), Whereabouts::Unknown);
        assert_eq!(on("h", "m", None).whereabouts_of(&on("g", "m", None)), Whereabouts::Here);
    }

    #[test]
    fn a_reused_process_number_is_not_the_holder() {
        let own = Holder::this_process(None);
        assert!(own.runs_here() && !Holder { started: "earlier".into(), ..own }.runs_here());
    }
}
