//! Commits enrolments and reports, many to a transaction, and answers each only once it is durable.

use pinnace_crds::Digest;
use pinnace_protocol::{Enrolled, Reason, Refusal, StatusReply, StatusUpdate};
use pinnace_store::{Agent, Result, Store, Transaction};
use tokio::sync::{mpsc, oneshot};

use crate::queue::Queue;
use crate::routes::unknown_credential;
use crate::{Settings, enrol, processes};

/// Small enough that an operator's write does not wait long behind a batch.
const BATCH: usize = 256;

type Answer<T> = std::result::Result<T, Refusal>;
type Reply<T> = oneshot::Sender<Answer<T>>;

pub(crate) struct Arrival {
    pub credential: Digest,
    pub process: String,
    pub outlived: Option<String>,
    /// Its position, if the store never reached that.
    pub ahead: Option<String>,
}

pub(crate) struct Report {
    pub credential: Digest,
    pub process: String,
    pub update: StatusUpdate,
}

enum Job {
    Enrol(enrol::Call, Reply<Enrolled>),
    Arrive(Arrival, Reply<()>),
    Report(Report, Reply<StatusReply>),
}

pub(crate) struct Writer(mpsc::Sender<Box<Job>>, Queue);

pub(crate) fn unavailable() -> Refusal {
    Refusal::new(Reason::Unavailable, "the upstream cannot use its database; its log says why")
}

impl Writer {
    pub(crate) fn start(store: Store, settings: Settings, queue: Queue) -> Self {
        let (sender, mut waiting) = mpsc::channel(4 * BATCH);
        tokio::spawn(async move {
            let mut jobs: Vec<Box<Job>> = Vec::new();
            while waiting.recv_many(&mut jobs, BATCH).await > 0 {
                if let Err(error) = commit(&store, &settings, jobs.drain(..).map(|job| *job)).await {
                    tracing::error!("cannot store what agents sent: {error}");
                }
            }
        });
        Self(sender, queue)
    }

    pub(crate) async fn enrol(&self, call: enrol::Call) -> Answer<Enrolled> {
        self.submit(|reply| Job::Enrol(call, reply)).await
    }

    pub(crate) async fn arrive(&self, arrival: Arrival) -> Answer<()> {
        self.submit(|reply| Job::Arrive(arrival, reply)).await
    }

    pub(crate) async fn report(&self, report: Report) -> Answer<StatusReply> {
        self.submit(|reply| Job::Report(report, reply)).await
    }

    async fn submit<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> Answer<T> {
        let (reply, answer) = oneshot::channel();
        let exchange = async {
            self.0.send(Box::new(job(reply))).await.map_err(|_| unavailable())?;
            answer.await.map_err(|_| unavailable())?
        };
        self.1.run(exchange).await?
    }
}

/// On a failure the replies are dropped, which every caller reads as "try again".
async fn commit(store: &Store, settings: &Settings, jobs: impl Iterator<Item = Job>) -> Result<()> {
    fn later<T: Send + 'static>(reply: Reply<T>, answer: Answer<T>) -> Box<dyn FnOnce() + Send> {
        Box::new(move || drop(reply.send(answer)))
    }
    let mut transaction = store.begin().await?;
    let (mut replies, mut reports) = (Vec::new(), Vec::new());
    for job in jobs {
        match job {
            Job::Enrol(call, reply) => {
                replies.push(later(reply, enrol::enrol(&mut transaction, &call, settings).await?))
            }
            Job::Arrive(arrival, reply) => {
                replies.push(later(reply, arrive(&mut transaction, arrival).await?))
            }
            Job::Report(sent, reply) => reports.push((reply, report(&mut transaction, sent).await?)),
        }
    }
    transaction.commit().await?;
    replies.into_iter().for_each(|reply| reply());
    let position = if reports.is_empty() { String::new() } else { store.view().await?.position().await? };
    for (reply, answer) in reports {
        let _ = reply.send(answer.map(|resend| StatusReply { resend, position: position.clone() }));
    }
    Ok(())
}

/// The credential was good when its request began, which may be long ago.
async fn agent(transaction: &mut Transaction, credential: Digest) -> Result<Answer<Agent>> {
    Ok(transaction.agent_with_credential(credential).await?.ok_or_else(|| unknown_credential().0))
}

async fn arrive(transaction: &mut Transaction, arrival: Arrival) -> Result<Answer<()>> {
    let decided = agent(transaction, arrival.credential).await?.and_then(|agent| {
        Ok((processes::after_poll(&agent.processes, &arrival.process, arrival.outlived.as_deref())?, agent))
    });
    if let Ok((next, agent)) = &decided {
        if next.clones != agent.processes.clones {
            tracing::warn!(
                namespace = agent.namespace,
                cluster = agent.cluster,
                "two boxes use this cluster's credential"
            );
        }
        transaction.mark_present(&agent.home, next).await?;
        if let Some(position) = arrival.ahead.filter(|position| *position != agent.ahead) {
            tracing::warn!(
                namespace = agent.namespace,
                cluster = agent.cluster,
                "this cluster has had orders that the database lacks, so it gets none until `pinnace approve cluster/{}`",
                agent.cluster
            );
            transaction.mark_ahead(&agent.home, &position).await?;
        }
    }
    Ok(decided.map(drop))
}

/// Answers whether all must be sent again.
async fn report(
    transaction: &mut Transaction,
    Report { credential, process, update }: Report,
) -> Result<Answer<bool>> {
    let checked = |agent: Agent| processes::check(&agent.processes, &process).map(|()| agent);
    let mut agent = match agent(transaction, credential).await?.and_then(checked) {
        Ok(agent) => agent,
        Err(refusal) => return Ok(Err(refusal)),
    };
    // While it is held, they are about orders that we do not have.
    for deployment in update.deployments.iter().filter(|_| !agent.standing.is_restored) {
        transaction
            .report_deployment(&agent.home, &deployment.name, &deployment.uid, &deployment.report)
            .await?;
    }
    if let Some(cluster) = &update.cluster {
        transaction.report_cluster(&agent.home, cluster).await?;
        if !agent.evictions.is_empty() {
            agent.evictions.retain(|name, uid| {
                cluster.deployed.iter().any(|entry| (&entry.name, &entry.uid) == (name, uid))
            });
            transaction.put_evictions(&agent.home, &agent.evictions).await?;
        }
    }
    // An agent's first update describes its cluster. If that is not on record, more may be missing.
    Ok(Ok(update.cluster.is_none() && agent.report.is_none()))
}
