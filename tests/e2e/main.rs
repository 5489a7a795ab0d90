//! End-to-end tests: the built programs, the real kubectl and a real API server.
//!
//! Each test has an upstream and an agent of its own. They share one control plane, by namespace.

// A test fails by panicking, and so do the fixtures.
#![allow(clippy::unwrap_used, clippy::panic)]

mod access;
mod admin;
mod agent;
mod alone;
mod apply;
mod approval;
mod audit;
mod backup;
mod browser;
mod certificates;
mod charts;
mod cli;
mod conformance;
mod diff;
mod drift;
mod enrolment;
mod explain;
mod faults;
mod fixture;
mod forge;
mod git;
mod git_safety;
mod handover;
mod helm;
mod hooks;
mod identity;
mod image_scans;
mod link;
mod managed;
mod metrics;
mod mirror;
mod moving_in;
mod networks;
mod node;
mod on_site;
mod options;
mod origin;
mod overview;
mod packaging;
mod page;
mod placement;
mod protocol;
mod reference;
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
mod support;
mod tenants;
mod thin_links;
mod upgrades;
mod values;
mod wiring;
