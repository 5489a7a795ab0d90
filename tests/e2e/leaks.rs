//! No secret leaves a cluster, or reaches a bundle that may not read it.
