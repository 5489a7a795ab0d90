//! What the upstream has lately noticed about an object.

use std::collections::BTreeMap;

use pinnace_crds::Kind;
use sqlx::Row;

use crate::audit::DAMAGED;
use crate::batch::Batch;
use crate::encryption::columns::EVENT_MESSAGE;
use crate::{Error, Inquiry, Result, Revision, Transaction, View, now};

/// In seconds. Long enough for a Monday morning to see Friday's.
const LIFE: i64 = 72 * 3600;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    /// One with the same topic counts as a repeat.
    pub topic: String,
    pub reason: String,
    pub is_warning: bool,
    pub message: String,
}

pub struct Recorded {
    pub event: Event,
    pub first: i64,
    pub last: i64,
    pub revision: Revision,
    pub times: i64,
}

impl Event {
    pub fn new(kind: Kind, (namespace, name): (&str, &str), reason: &str, message: impl ToString) -> Self {
        let (namespace, name, message) =
            (namespace.into(), name.into(), message.to_string().replace('\0', " "));
        Self {
            kind,
            namespace,
            name,
            topic: reason.into(),
            reason: reason.into(),
            is_warning: false,
            message,
        }
    }

    pub fn warning(self) -> Self {
        Self { is_warning: true, ..self }
    }

    /// The time of the oldest that is kept.
    pub fn horizon() -> i64 {
        now() - LIFE
    }
}

impl View {
    /// The newest first. They have no actor.
    pub async fn events(&mut self, inquiry: &Inquiry<'_>) -> Result<Vec<Recorded>> {
        let select = "SELECT kind, namespace, name, topic, reason, warning, message, began, happened, revision, times FROM events";
        let cipher = self.cipher.clone();
        self.inquire((select, "revision DESC"), inquiry, |row| {
            let message = cipher.decrypt(&EVENT_MESSAGE, &[row.try_get(2)?], row.try_get(6)?);
            let event = Event {
                kind: Kind::named(row.try_get(0)?).ok_or(Error::Corrupt("event"))?,
                namespace: row.try_get(1)?,
                name: row.try_get(2)?,
                topic: row.try_get(3)?,
                reason: row.try_get(4)?,
                is_warning: row.try_get::<i64, _>(5)? != 0,
                message: message.unwrap_or_else(|_| DAMAGED.into()),
            };
            Ok(Recorded {
                event,
                first: row.try_get(7)?,
                last: row.try_get(8)?,
                revision: row.try_get(9)?,
                times: row.try_get(10)?,
            })
        })
        .await
    }
}

impl Transaction {
    pub async fn put_events(&mut self, events: &[Event]) -> Result<()> {
        let batch = Batch {
            columns: "name namespace kind topic reason #warning message",
            sql: "INSERT INTO events SELECT *, $3, $3, $2, 1 FROM batch WHERE true
                  ON CONFLICT (name, namespace, kind, topic) DO UPDATE SET
                    message = excluded.message, happened = $3, revision = $2, times = events.times + 1",
        };
        let distinct = BTreeMap::from_iter(
            events.iter().map(|it| ((&it.name, &it.namespace, it.kind.name(), &it.topic), it)),
        );
        let cipher = self.cipher.clone();
        self.write_batch(
            batch,
            &[self.revision, now()],
            &Vec::from_iter(distinct),
            |((name, namespace, kind, topic), it)| {
                let message = cipher.encrypt(&EVENT_MESSAGE, &[name], &it.message);
                (name, namespace, kind, topic, &it.reason, i64::from(it.is_warning), message)
            },
        )
        .await
    }

    pub async fn expire_events(&mut self) -> Result<()> {
        self.write(sqlx::query("DELETE FROM events WHERE happened < $1").bind(Event::horizon())).await
    }
}
