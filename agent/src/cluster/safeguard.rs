//! Looks for the data that a deletion would take along, and protects it. `decide::data` has the rules.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use pinnace_crds::ObjectRef;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Api, ApiError, core_ref, namespace_ref};
use crate::decide::data::{Graph, Intent, Link, Node, Plan, Protection};
use crate::decide::order::{self, Stage};
use crate::decide::{items, marks, text};

/// A field manager of its own, so that no later version of the object's bundle removes what it writes.
const MANAGER: &str = "pinnace/.data";

const WORKLOADS: [(&str, &str); 8] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "ControllerRevision"),
    ("batch/v1", "CronJob"),
    ("batch/v1", "Job"),
    ("v1", "Pod"),
];

pub enum Clearance {
    /// These would have been collected with the object, and now outlast it.
    Delete {
        spared: Vec<ObjectRef>,
    },
    Keep(String),
}

/// What must be read before an object is deleted.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Extent {
    /// Empty for all.
    namespace: String,
    /// Workloads, Secrets and ConfigMaps are read too, if there are any claims.
    has_users: bool,
}

impl Extent {
    fn of(id: &ObjectRef) -> Self {
        if order::is_namespace(id) {
            return Self { namespace: id.name.clone(), has_users: false };
        }

        let has_users = !id.namespace.is_empty() || id.is_crd() || order::stage(id) == Stage::Custom;
        Self { namespace: id.namespace.clone(), has_users }
    }
}

struct Survey {
    graph: Graph,
    /// With the rights that the claims were listed with.
    api: Api,
}

/// For one round of deletions. Each namespace is read once, before the first deletion in it.
pub struct Safeguard {
    agent: Api,
    account: Api,
    intent: Intent,
    surveys: Mutex<HashMap<Extent, Arc<Survey>>>,
}

fn is_forbidden<T>(outcome: Result<T, ApiError>) -> Result<bool, ApiError> {
    match outcome {
        Err(error) if error.code() == Some(403) => Ok(true),
        outcome => outcome.map(|_| false),
    }
}

/// The items of a list do not say their kind.
fn id_in(like: &ObjectRef, live: &Value) -> ObjectRef {
    ObjectRef {
        namespace: text(&live["metadata"]["namespace"]).into(),
        name: text(&live["metadata"]["name"]).into(),
        ..like.clone()
    }
}

impl Safeguard {
    /// The agent's own rights come first, since a bundle's account may delete an owner without seeing its claims.
    pub fn new(agent: Api, account: Api, intent: Intent) -> Self {
        Self { agent, account, intent, surveys: Mutex::default() }
    }

    /// Does what must be done before this object is deleted. Doing it twice does no harm.
    pub async fn clear(&self, id: &ObjectRef, live: &Value) -> Result<Clearance, ApiError> {
        let id = id_in(id, live);
        let survey = self.survey(Extent::of(&id)).await?;
        let plan = Plan::new(&id, live, &survey.graph, &self.intent);

        let mut spared = Vec::new();
        for (other, protection) in plan.protect {
            match self.protect(&survey.api, &other, &protection).await {
                Ok(()) if protection.is_anchored => spared.push(other),
                Ok(()) => {}
                Err(error) if error.may_pass() => return Err(error),
                Err(error) if protection.is_anchored => {
                    let reason = format!("{other} would go with it: {}", error.explain(&[]));
                    return Ok(Clearance::Keep(reason));
                }
                Err(error) => {
                    tracing::warn!("cannot mark {other} as needed for data: {}", error.explain(&[]))
                }
            }
        }

        Ok(plan.keep.map_or(Clearance::Delete { spared }, Clearance::Keep))
    }

    async fn protect(&self, api: &Api, id: &ObjectRef, protection: &Protection) -> Result<(), ApiError> {
        let Some(live) = api.get(id).await? else { return Ok(()) };
        let metadata = &live["metadata"];

        let mut opens = marks::opened_claims(&live);
        let was_anchored =
            items(&metadata["ownerReferences"]).iter().any(|owner| owner["kind"] == "Namespace");
        if opens.is_superset(&protection.opens) && (was_anchored || !protection.is_anchored) {
            return Ok(());
        }

        let mut object = json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": {
            "name": id.name,
            "uid": metadata["uid"],
            "resourceVersion": metadata["resourceVersion"],
        }});

        opens.extend(protection.opens.iter().cloned());
        marks::mark_opened_claims(&mut object, &opens);

        if was_anchored || protection.is_anchored {
            let namespace = self.agent.get(&namespace_ref(&id.namespace)).await?.ok_or(ApiError::Raced)?;
            let uid = &namespace["metadata"]["uid"];
            object["metadata"]["ownerReferences"] =
                json!([{"apiVersion": "v1", "kind": "Namespace", "name": id.namespace, "uid": uid}]);
        }

        api.apply_as(MANAGER, id, &object).await
    }

    async fn survey(&self, extent: Extent) -> Result<Arc<Survey>, ApiError> {
        let mut surveys = self.surveys.lock().await;
        if let Some(survey) = surveys.get(&extent) {
            return Ok(survey.clone());
        }

        let survey = Arc::new(Box::pin(self.read(&extent)).await?);
        surveys.insert(extent, survey.clone());
        Ok(survey)
    }

    async fn read(&self, extent: &Extent) -> Result<Survey, ApiError> {
        let mut graph = Graph::default();
        let mut api = &self.agent;

        let claims = core_ref("PersistentVolumeClaim", &extent.namespace, "");
        if is_forbidden(self.read_kind(api, &claims, &mut graph).await)? {
            api = &self.account;
            graph.is_blind = is_forbidden(self.read_kind(api, &claims, &mut graph).await)?;
        }

        let may_have_claims = graph.is_blind || graph.nodes().next().is_some();
        if may_have_claims && extent.has_users {
            self.read_users(api, &extent.namespace, &mut graph).await?;
        }

        if may_have_claims && extent.namespace.is_empty() {
            is_forbidden(self.read_kind(api, &namespace_ref(""), &mut graph).await)?;
        }

        is_forbidden(self.read_kind(api, &core_ref("PersistentVolume", "", ""), &mut graph).await)?;
        self.read_owners(api, &mut graph).await?;

        if graph.is_blind && !self.intent.may_delete_data {
            graph.assume_claims();
        }
        Ok(Survey { graph, api: api.clone() })
    }

    async fn read_kind(&self, api: &Api, like: &ObjectRef, graph: &mut Graph) -> Result<(), ApiError> {
        api.scan(like, "", |live| graph.add(Node::of(id_in(like, live), live, &self.intent))).await
    }

    async fn read_users(&self, api: &Api, namespace: &str, graph: &mut Graph) -> Result<(), ApiError> {
        for (api_version, kind) in WORKLOADS {
            let like = ObjectRef { api_version: api_version.into(), ..core_ref(kind, namespace, "") };
            let add = |live: &Value| {
                let node = Node::of(id_in(&like, live), live, &self.intent);
                if node.references.claim_names().next().is_some() {
                    graph.add(node);
                }
            };
            is_forbidden(api.scan(&like, "", add).await)?;
        }

        for kind in ["Secret", "ConfigMap"] {
            let like = core_ref(kind, namespace, "");
            let add = |live: &Value| {
                // No deletion of ours can reach any other.
                if marks::agent(live).is_some() || live["metadata"]["ownerReferences"].is_array() {
                    graph.add(Node::of(id_in(&like, live), live, &self.intent));
                }
            };
            is_forbidden(api.scan_metadata(&like, add).await)?;
        }
        Ok(())
    }

    async fn read_owners(&self, api: &Api, graph: &mut Graph) -> Result<(), ApiError> {
        let mut asked = HashSet::new();

        loop {
            let unknown = graph.unknown_owners().filter(|owner| !asked.contains(&owner.uid));
            let unknown: BTreeMap<_, _> = unknown.map(|owner| (owner.uid.clone(), owner.clone())).collect();
            if unknown.is_empty() {
                return Ok(());
            }

            for Link { id, uid } in unknown.into_values() {
                asked.insert(uid.clone());
                match api.get(&id).await {
                    Ok(Some(live)) if live["metadata"]["uid"] == uid => {
                        graph.add(Node::of(id_in(&id, &live), &live, &self.intent));
                    }
                    Ok(_) => {}
                    // The garbage collector cannot follow such a reference either.
                    Err(ApiError::UnknownKind { .. }) => graph.add_root(uid),
                    // One broken API must not stop all pruning in the namespace.
                    Err(ApiError::Refused(_)) => graph.add_unreadable(uid),
                    Err(error) => return Err(error),
                }
            }
        }
    }
}
