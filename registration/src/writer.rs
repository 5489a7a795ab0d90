//! Commits enrolments and reports, many to a transaction, and answers each only once it is durable.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use pinnace_crds::Digest;
use pinnace_protocol::{DeploymentUpdate, Enrolled, Reason, Refusal, StatusReply, StatusUpdate};
use pinnace_store::{Agent, Reported, Result, Store, Transaction};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use crate::queue::Queue;
use crate::routes::unknown_credential;
use crate::{Settings, enrol, processes};

/// Small enough that an operator's write does not wait long behind a batch.
pub(crate) const BATCH: usize = 1024;
/// While reports crowd in, they gather for this many times as long as the last commit took, since each commit has its own cost.
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(100);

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
        let (sender, mut waiting) = mpsc::channel(BATCH);
        tokio::spawn(async move {
            let mut jobs: Vec<Box<Job>> = Vec::new();
            while waiting.recv_many(&mut jobs, BATCH).await > 0 {
                let started = Instant::now();
                let is_busy = jobs.iter().filter(|job| matches!(***job, Job::Report(..))).count() > 1;
                if let Err(error) = commit(&store, &settings, jobs.drain(..).map(|job| *job)).await {
                    tracing::error!("cannot store what agents sent: {error}");
                }
                if is_busy {
                    sleep((started.elapsed() * REST_FACTOR).min(LONGEST_REST)).await;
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
    let (mut replies, mut reports, mut reporters) = (Vec::new(), Vec::new(), Vec::new());
    for job in jobs {
        match job {
            Job::Enrol(call, reply) => {
                replies.push(later(reply, enrol::enrol(&mut transaction, &call, settings).await?))
            }
            Job::Arrive(arrival, reply) => {
                replies.push(later(reply, arrive(&mut transaction, arrival).await?))
            }
            Job::Report(report, reply) => {
                reports.push(report);
                reporters.push(reply);
            }
        }
    }
    let answers = report(&mut transaction, reports).await?;
    let position = transaction.commit_with_position().await?;
    replies.into_iter().for_each(|reply| reply());
    for (reply, answer) in reporters.into_iter().zip(answers) {
        let _ = reply.send(answer.map(|resend| StatusReply { resend, position: position.clone() }));
    }
    Ok(())
}

/// The credential was good when its request began, which may be long ago.
async fn agent(transaction: &mut Transaction, credential: Digest) -> Result<Answer<Agent>> {
    Ok(transaction.agent_with_credential(credential).await?.ok_or_else(|| unknown_credential().0))
}

async fn arrive(transaction: &mut Transaction, arrival: Arrival) -> Result<Answer<()>> {
    // Just after a failover it may be our roster that has the lost history, and not the agent.
    if let Some(position) = &arrival.ahead
        && transaction.has_passed(position).await?
    {
        return Ok(Err(unavailable()));
    }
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

/// Answers for each whether all must be sent again. Of two reports about one thing, the later counts.
async fn report(transaction: &mut Transaction, reports: Vec<Report>) -> Result<Vec<Answer<bool>>> {
    let credentials: Vec<_> = reports.iter().map(|report| report.credential).collect();
    let agents = transaction.agents_with_credentials(&credentials).await?;
    let mut agents: HashMap<_, _> = agents.into_iter().map(|agent| (agent.credential, agent)).collect();
    let (mut answers, mut clusters, mut deployments) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    for Report { credential, process, update } in reports {
        let agent = agents.get_mut(&credential).ok_or_else(|| unknown_credential().0);
        let agent = match agent.and_then(|agent| processes::check(&agent.processes, &process).map(|()| agent))
        {
            Ok(agent) => agent,
            Err(refusal) => {
                answers.push(Err(refusal));
                continue;
            }
        };
        // An agent's first update describes its cluster. If that is not on record, more may be missing.
        answers.push(Ok(update.cluster.is_none() && agent.report.is_none()));
        // While it is held, they are about orders that we do not have.
        for DeploymentUpdate { name, uid, report } in
            update.deployments.into_iter().filter(|_| !agent.standing.is_restored)
        {
            deployments.insert(
                (agent.home.clone(), name.clone()),
                Reported { home: agent.home.clone(), name, uid, report },
            );
        }
        let Some(cluster) = update.cluster else { continue };
        if !agent.evictions.is_empty() {
            agent.evictions.retain(|name, uid| {
                cluster.deployed.iter().any(|entry| (&entry.name, &entry.uid) == (name, uid))
            });
            transaction.put_evictions(&agent.home, &agent.evictions).await?;
        }
        clusters.insert(agent.home.clone(), cluster);
    }
    transaction.report_deployments(&Vec::from_iter(deployments.into_values())).await?;
    transaction.report_clusters(&Vec::from_iter(clusters)).await?;
    Ok(answers)
}
