//! The host's side of data/python/compile.py, with which the image's own interpreter compiles modules for a layer.

use std::io::{self, BufRead, Read, Write};

use crate::formats::archive::{EPOCH, LayerWriter, Stat};
use crate::model::limits;

pub const PROGRAM: &str = include_str!("../../../data/python/compile.py");
pub const VARIABLES: [&str; 3] = ["PYTHONHASHSEED=0", "PYTHONOPTIMIZE=", "PYTHONPYCACHEPREFIX="];

/// The very command that data/python/settle.py runs.
pub fn command(interpreter: &str) -> Vec<String> {
    [interpreter, "-S", "-B", "-X", "utf8", "-c", PROGRAM, &EPOCH.to_string()].map(str::to_owned).into()
}

pub fn ask(out: &mut dyn Write, path: &str, size: u64, source: impl Read) -> io::Result<()> {
    write!(out, "{} {size}\n{path}", path.len())?;
    match io::copy(&mut source.take(size), out)? == size {
        true => Ok(()),
        false => Err(io::Error::new(io::ErrorKind::InvalidData, format!("{path} is shorter than its wheel says"))),
    }
}

pub fn end(out: &mut dyn Write) -> io::Result<()> {
    out.write_all(b"\n")
}

/// Writes the bytecode of every answer.
pub fn receive(answers: &mut dyn BufRead, layer: &mut LayerWriter) -> io::Result<()> {
    loop {
        let mut line = String::new();
        if answers.take(64).read_line(&mut line)? == 0 {
            return Ok(());
        }
        let lengths = line.trim_end().split_once(' ').and_then(|(name, size)| name.parse().ok().zip(size.parse().ok()));
        let (name, size) = lengths.ok_or_else(|| io::Error::other(format!("Python answered {line:?}")))?;
        let path = crate::formats::archive::inner_path(&limits::read_all(answers.take(name), 4096)?)?;
        let mut bytecode = answers.take(size);
        if !path.is_empty() {
            layer.file(&path, Stat::plain(0o644), size, &mut bytecode)?;
        }
        io::copy(&mut bytecode, &mut io::sink())?;
    }
}
