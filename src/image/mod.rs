//! From a lock to a tested image. Each module imports only those that stand below it here.

pub mod smoke;

pub mod export;

pub mod build;

pub mod render;

pub mod preflight;

pub mod plan;
