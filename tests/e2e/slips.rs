//! A slip in a repository is refused, and what is deployed stays.
