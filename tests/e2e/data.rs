//! Nothing that the agent deletes takes data with it.
