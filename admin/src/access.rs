//! Who is calling, and what they may do. A handler names the least that it needs by its extractor.

use std::collections::BTreeSet;

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use pinnace_crds::{Digest, Kind};
use pinnace_overview::Audience;
use pinnace_store::{Actor, Role};

use crate::error::{ApiError, Result};

/// The name of the credential in `admin.kubeconfig`.
pub(crate) const ROOT: &str = "admin";

/// Anyone who is let in, and may see the namespace in the route, if that has one.
#[derive(Clone)]
pub(crate) struct Caller {
    pub actor: Actor,
    pub role: Role,
    /// Empty for all.
    pub namespaces: BTreeSet<String>,
    /// Of the credential, also where the caller has only a ticket that was made from it.
    pub token: Digest,
    pub expires_at: Option<i64>,
}

/// One who may change things in the route's namespace.
pub(crate) struct Admin(pub Actor);

/// An admin of all namespaces.
pub(crate) struct Owner(pub Actor);

impl Caller {
    pub(crate) fn sees(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(namespace)
    }

    /// The namespaces to look in, where none are all.
    pub(crate) fn among<'a>(&'a self, namespace: &'a str) -> Vec<&'a str> {
        if namespace.is_empty() {
            self.namespaces.iter().map(String::as_str).collect()
        } else {
            vec![namespace]
        }
    }

    pub(crate) fn audience(&self) -> Audience {
        Audience { namespaces: self.namespaces.clone(), sees_values: self.role == Role::Admin }
    }

    fn forbid(&self, why: impl std::fmt::Display) -> ApiError {
        ApiError::forbidden(format!("the credential {} {why}", self.actor.name))
    }

    fn scope(&self) -> String {
        format!(
            "is for the namespace(s) {}",
            Vec::from_iter(self.namespaces.iter().map(String::as_str)).join(", ")
        )
    }

    /// An empty one stands for all that the caller may see.
    pub(crate) fn need_namespace(&self, namespace: &str) -> Result<()> {
        let is_allowed = namespace.is_empty() || self.sees(namespace);
        is_allowed
            .then_some(())
            .ok_or_else(|| self.forbid(format!("{}, and not for {namespace}", self.scope())))
    }

    pub(crate) fn need_all_namespaces(&self) -> Result<()> {
        self.namespaces
            .is_empty()
            .then_some(())
            .ok_or_else(|| self.forbid(format!("{}, and this takes one for all", self.scope())))
    }

    pub(crate) fn need_admin(&self) -> Result<()> {
        (self.role == Role::Admin).then_some(()).ok_or_else(|| {
            self.forbid("is a viewer's, which changes nothing, and reads no Secret, bundle content, values or audit log")
        })
    }

    /// For the Kubernetes-shaped part. What a list or a watch shows is narrowed besides.
    pub(crate) fn need(&self, kind: Kind, namespace: &str, writes: bool) -> Result<()> {
        if writes || matches!(kind, Kind::Secret | Kind::Content) {
            self.need_admin()?;
        }
        // Contents are shared, and the others decide what a namespace may reach.
        let is_fence =
            matches!(kind, Kind::Namespace | Kind::BundleNamespaceMapping | Kind::GitRepoRestriction);
        match kind {
            Kind::Content => self.need_all_namespaces(),
            _ if writes && is_fence => self.need_all_namespaces(),
            // These are listed under their cluster's own namespace.
            Kind::BundleDeployment => Ok(()),
            _ => self.need_namespace(namespace),
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let caller: Self = parts.extensions.get().cloned().ok_or_else(ApiError::no_route)?;
        let params = RawPathParams::from_request_parts(parts, state).await.map_err(ApiError::bad_request)?;
        match params.iter().find(|(key, _)| *key == "namespace") {
            Some((_, "")) => Err(ApiError::no_route()),
            Some((_, namespace)) => caller.need_namespace(namespace).map(|()| caller),
            None => Ok(caller),
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, state).await?;
        caller.need_admin().map(|()| Self(caller.actor))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Owner {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, state).await?;
        caller.need_admin().and(caller.need_all_namespaces()).map(|()| Self(caller.actor))
    }
}
