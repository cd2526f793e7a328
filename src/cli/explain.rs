use anyhow::Result;

use super::Output;
use crate::diagnostic::{Code, Diagnostic};

#[derive(clap::Args)]
pub struct Arguments {
    /// What a finding has in its brackets, such as `ptxas-too-old`
    code: String,
}

/// A link's words, and then its page.
fn without_links(text: &str) -> Result<String> {
    Ok(regex::Regex::new(r"\[([^\]]+)\]\(([^)]+)\)")?.replace_all(text, "$1 (docs/$2)").into_owned())
}

impl Arguments {
    pub fn run(&self, out: &mut Output) -> Result<()> {
        // A headline's start may be pasted as it is.
        let name = self.code.split(['[', ']']).nth(1).unwrap_or(&self.code).trim();
        let code: Code = name.parse().map_err(Diagnostic::usage)?;
        let (meaning, remedy) = (without_links(code.meaning())?, without_links(code.remedy())?);
        out.text(format!(
            "{code}\n\n{meaning}\n\nWhat to do: {remedy}\n\nAs an error, it gives the exit code {}.\n",
            code.blame().exit_code()
        ));
        out.field("code", code);
        out.field("meaning", meaning);
        out.field("remedy", remedy);
        Ok(())
    }
}
