//! Tokens, restrictions and viewers confine as their names promise.
