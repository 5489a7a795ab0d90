//! An object's recent past: what the upstream has noticed, and what someone did to it.

use pinnace_crds::Digest;
use pinnace_store::{Audited, Deed, Event, Inquiry, Recorded, Result, View, show_time};

use crate::EventLine;

/// The newest, in the order in which they happened.
pub async fn recent_events(view: &mut View, inquiry: Inquiry<'_>) -> Result<Vec<EventLine>> {
    let inquiry = Inquiry { since: Event::horizon(), ..inquiry };
    let noticed =
        view.events(&inquiry).await?.into_iter().map(|Recorded { event, first, last, revision, times }| {
            let Event { kind, namespace, name, topic, reason, is_warning: warning, message } = event;
            let (id, kind) =
                (Digest::of(format!("{kind:?}/{namespace}/{name}/{topic}")).short(16), kind.name().into());
            let (first, last) = (show_time(first), show_time(last));
            // Of a version that comes and completes in one step, the coming is first.
            let place = if reason == "NewVersion" { i64::MAX - 1 } else { i64::MAX };
            (
                (revision, place),
                EventLine {
                    id,
                    kind,
                    namespace,
                    name,
                    reason,
                    warning,
                    message,
                    actor: String::new(),
                    first,
                    last,
                    count: times,
                },
            )
        });
    let done = view.audit_log(&inquiry).await?.into_iter().map(|Audited { id: place, at, deed }| {
        let Deed { actor, action, kind, namespace, name, detail: message } = deed;
        let reason = action
            .split('-')
            .flat_map(|word| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)))
            .collect();
        let (id, first, last) = (format!("{}.{}", place.0, place.1), show_time(at), show_time(at));
        (
            place,
            EventLine {
                id,
                kind,
                namespace,
                name,
                reason,
                warning: false,
                message,
                actor: actor.name,
                first,
                last,
                count: 1,
            },
        )
    });
    let mut all = Vec::from_iter(done.chain(noticed));
    all.sort_by_key(|(place, _)| *place);
    let surplus = all.len().saturating_sub(inquiry.limit.try_into().unwrap_or(0));
    Ok(all.into_iter().skip(surplus).map(|(_, line)| line).collect())
}
