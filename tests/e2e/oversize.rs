//! Large or costly input deploys or is set aside, and nothing crashes.
