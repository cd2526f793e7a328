//! Commands and CI jobs in an image, on the caller's checkout.

mod account;
pub mod act;
mod checkout;
pub mod drift;
mod env_files;
mod github;
mod gitlab;
mod inputs;

pub mod job;
pub mod session;
pub mod workflow;
