//! The machine that pinforge runs on. Each module imports only those that stand below it here.

pub mod git_files;

pub mod disk;

pub mod system;

pub mod parallel;
pub mod payload;

pub mod console;
