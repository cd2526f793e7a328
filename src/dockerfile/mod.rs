//! Dockerfiles and the bare package lists that they install, checked as they are or converted.

mod action;
mod apt_call;
mod apt_stage;
pub mod check;
mod conda_call;
pub mod convert;
mod convert_fetches;
mod convert_python;
mod convert_steps;
mod documents;
mod files;
mod follow;
mod keys;
mod line;
mod lists;
mod parts;
mod pip_call;
pub mod plain_apt;
mod programs;
mod python_action;
pub mod python_check;
mod python_request;
mod pythons;
mod secrets;
mod syntax;
mod unseen;
mod walk;
