//! Container engines, registries and image archives. Each module imports only those that stand below it here.

pub mod engine;

pub mod oci;
