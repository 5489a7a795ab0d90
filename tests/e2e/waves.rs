//! Rollouts with default settings: waves, gates, and what sites get while they wait.
