//! Tells an agent's restart from a clone of it. It does no I/O.
//!
//! A process that we have not seen takes the last one's place. If that one turns out to be alive, two boxes
//! share the credential: the earlier gets its place back, and the later must ask for an identity of its own.

use pinnace_protocol::{Reason, Refusal};
use pinnace_store::Processes;

const REMEMBERED: usize = 8;

/// Whether this process may act for the cluster.
pub(crate) fn check(known: &Processes, process: &str) -> Result<(), Refusal> {
    if known.current == process {
        Ok(())
    } else if known.clones.iter().any(|clone| clone == process) {
        Err(Refusal::new(Reason::Cloned, "another box had this credential first, and is still using it"))
    } else {
        let refusal = Refusal::new(Reason::Superseded, "another process has used this credential since");
        Err(Refusal { process: known.current.clone(), ..refusal })
    }
}

/// Who is who once this process has polled. A dead process's last request can arrive late, so a superseded
/// one must name its successor, which only our refusal can have told it.
pub(crate) fn after_poll(
    known: &Processes,
    process: &str,
    outlived: Option<&str>,
) -> Result<Processes, Refusal> {
    let Err(refusal) = check(known, process) else { return Ok(known.clone()) };
    let mut next = Processes { current: process.into(), ..known.clone() };
    next.superseded.push(known.current.clone());
    match known.superseded.iter().position(|earlier| earlier == process) {
        _ if refusal.reason == Reason::Cloned => return Err(refusal),
        Some(_) if outlived != Some(&known.current) => return Err(refusal),
        Some(place) => next.clones.extend(next.superseded.drain(place..).skip(1)),
        None => {}
    }
    for list in [&mut next.superseded, &mut next.clones] {
        list.drain(..list.len().saturating_sub(REMEMBERED));
    }
    Ok(next)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn polls(calls: &[(&str, Option<&str>)]) -> Vec<Option<Reason>> {
        let mut known = Processes::default();
        let poll = |(process, outlived): &(&str, Option<&str>)| {
            after_poll(&known, process, *outlived)
                .map(|next| known = next)
                .err()
                .map(|refusal| refusal.reason)
        };
        calls.iter().map(poll).collect()
    }

    #[test]
    fn a_dead_processs_late_request_makes_no_clone_of_its_successor() {
        assert_eq!(
            polls(&[("a", None), ("b", None), ("a", None), ("b", None)]),
            [None, None, Some(Reason::Superseded), None]
        );
    }

    #[test]
    fn the_earliest_that_is_alive_keeps_the_cluster() {
        let calls = [
            ("a", None),
            ("b", None),
            ("c", None),
            ("b", Some("c")),
            ("a", Some("c")),
            ("a", Some("b")),
            ("b", None),
            ("c", None),
            ("a", None),
        ];
        let (superseded, cloned) = (Some(Reason::Superseded), Some(Reason::Cloned));
        assert_eq!(polls(&calls)[3..], [None, superseded, None, cloned, cloned, None]);
    }
}
