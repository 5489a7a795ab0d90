//! End-to-end tests: the built programs, the real kubectl and a real API server.
//!
//! Each test has an upstream and an agent of its own. They share one control plane, by namespace.

// A test fails by panicking, and so do the fixtures.
#![allow(clippy::unwrap_used, clippy::panic)]

mod admin;
mod agent;
mod alone;
mod apply;
mod approval;
mod backup;
mod certificates;
mod charts;
mod cli;
mod conformance;
mod drift;
mod enrolment;
mod faults;
mod fixture;
mod forge;
mod git;
mod git_safety;
mod handover;
mod helm;
mod hooks;
mod identity;
mod link;
mod moving_in;
mod networks;
mod node;
mod options;
mod origin;
mod packaging;
mod placement;
mod protocol;
mod relay;
mod remote;
mod removal;
mod removal_limit;
mod render;
mod replicas;
mod rollouts;
mod scale;
mod server_side;
mod shop;
mod simulator;
mod status;
mod tenants;
mod thin_links;
mod values;
