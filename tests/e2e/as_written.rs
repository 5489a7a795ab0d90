//! Values and manifests deploy as they were written, or are refused.
