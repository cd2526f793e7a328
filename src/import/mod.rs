//! The files that teams have today: bare lists, Dockerfiles and .bazelrc files, checked as they are or converted.

mod action;
mod apt_call;
pub mod bazelrc;
pub mod check;
mod conda_call;
pub mod convert;
mod convert_python;
mod dockerfile;
mod documents;
mod files;
mod follow;
mod keys;
mod lists;
mod parts;
mod pip_call;
pub mod plain_apt;
mod programs;
mod python_action;
pub mod python_check;
mod pythons;
mod secrets;
pub mod starter;
mod walk;
