//! Readers and writers of file formats. Each module imports only those that stand below it here.

pub mod contents;

pub mod openpgp;

pub mod rpm;

pub mod berkeley;

pub mod cargo_lock;

pub mod toml_tree;

pub mod yaml;

pub mod shell;

pub mod archive;
