//! Tokens, restrictions and viewers confine as their names promise.

mod limits;
mod registries;
mod restores;
mod restrictions;
mod tokens;
