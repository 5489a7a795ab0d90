//! Commits enrolments and reports, many to a transaction, and answers each only once it is durable.

use pinnace_protocol::{Enrolled, Enrolment, Reason, Refusal, StatusReply, StatusUpdate};
use pinnace_store::{Home, Result, Store, Transaction};
use tokio::sync::{mpsc, oneshot};

use crate::enrol;

/// Small enough that an operator's write does not wait long behind a batch.
const BATCH: usize = 256;

type Reply<T> = oneshot::Sender<std::result::Result<T, Refusal>>;

enum Job {
    Enrol(Enrolment, Reply<Enrolled>),
    Report(Home, StatusUpdate, Reply<StatusReply>),
}

pub(crate) struct Writer(mpsc::Sender<Box<Job>>);

pub(crate) fn unavailable() -> Refusal {
    Refusal::new(Reason::Unavailable, "the upstream cannot use its database; its log says why")
}

impl Writer {
    pub(crate) fn start(store: Store) -> Self {
        let (sender, mut queue) = mpsc::channel(4 * BATCH);
        tokio::spawn(async move {
            let mut jobs: Vec<Box<Job>> = Vec::new();
            while queue.recv_many(&mut jobs, BATCH).await > 0 {
                if let Err(error) = commit(&store, jobs.drain(..).map(|job| *job)).await {
                    tracing::error!("cannot store what agents sent: {error}");
                }
            }
        });
        Self(sender)
    }

    pub(crate) async fn enrol(&self, request: Enrolment) -> std::result::Result<Enrolled, Refusal> {
        self.submit(|reply| Job::Enrol(request, reply)).await
    }

    pub(crate) async fn report(
        &self,
        home: Home,
        update: StatusUpdate,
    ) -> std::result::Result<StatusReply, Refusal> {
        self.submit(|reply| Job::Report(home, update, reply)).await
    }

    async fn submit<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> std::result::Result<T, Refusal> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Box::new(job(reply))).await.map_err(|_| unavailable())?;
        answer.await.map_err(|_| unavailable())?
    }
}

/// On a failure the replies are dropped, which every caller reads as "try again".
async fn commit(store: &Store, jobs: impl Iterator<Item = Job>) -> Result<()> {
    let mut transaction = store.begin().await?;
    let (mut enrolments, mut reports) = (Vec::new(), Vec::new());
    for job in jobs {
        match job {
            Job::Enrol(request, reply) => {
                enrolments.push((reply, enrol::enrol(&mut transaction, &request).await?))
            }
            Job::Report(home, update, reply) => {
                reports.push((reply, report(&mut transaction, &home, &update).await?))
            }
        }
    }
    transaction.commit().await?;
    enrolments.into_iter().for_each(|(reply, answer)| drop(reply.send(answer)));
    reports.into_iter().for_each(|(reply, answer)| drop(reply.send(Ok(answer))));
    Ok(())
}

async fn report(transaction: &mut Transaction, home: &str, update: &StatusUpdate) -> Result<StatusReply> {
    for deployment in &update.deployments {
        transaction.report_deployment(home, &deployment.name, &deployment.uid, &deployment.report).await?;
    }
    let resend = match &update.cluster {
        Some(cluster) => transaction.report_cluster(home, cluster).await.map(|()| false)?,
        // An agent's first update describes its cluster. If that is not on record, more may be missing.
        None => transaction.agent(home).await?.is_some_and(|agent| agent.report.is_none()),
    };
    Ok(StatusReply { resend })
}
