//! This machine's GPUs and driver.

use std::process::{Command, Stdio};

use crate::model::Number;

pub struct Gpu {
    pub name: String,
    pub memory: String,
    pub driver: Number,
    pub capability: Option<Number>,
}

/// As nvidia-smi lists them. Older drivers do not know the capability's field.
pub fn on_host() -> Vec<Gpu> {
    let query = |fields: &str| {
        let output = Command::new("nvidia-smi")
            .args([&format!("--query-gpu={fields}"), "--format=csv,noheader"])
            .stdin(Stdio::null())
            .output()
            .ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let read = |line: &str| {
        let mut fields = line.split(',').map(str::trim);
        let (name, memory) = (fields.next()?.to_owned(), fields.next()?.to_owned());
        Some(Gpu {
            name,
            memory,
            driver: fields.next()?.parse().ok()?,
            capability: fields.next().and_then(|text| text.parse().ok()),
        })
    };
    let listed =
        query("name,memory.total,driver_version,compute_cap").or_else(|| query("name,memory.total,driver_version"));
    listed.unwrap_or_default().lines().filter_map(read).collect()
}
