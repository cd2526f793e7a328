use anyhow::Result;

use super::Output;
use crate::commands::Context;
use crate::commands::doctor::{self, Facts};
use crate::host::console;

#[derive(clap::Args)]
pub struct Arguments {
    /// Built if it must be (default: only this machine)
    #[arg(value_name = "ENV")]
    environment: Option<String>,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let mut facts = doctor::of_machine(&context.engine);
        // A report is wanted most when something fails, so the machine's part is printed whatever becomes of the rest.
        let own = self
            .environment
            .as_ref()
            .map_or(Ok(Facts::new()), |name| doctor::of_environment(context, name, &mut out.findings));
        facts.extend(own.iter().flatten().cloned());
        out.text(console::table(
            &["Item", "Value"],
            &facts.iter().map(|(name, value)| vec![(*name).to_owned(), value.clone()]).collect::<Vec<_>>(),
        ));
        out.field("facts", facts.into_iter().collect::<std::collections::BTreeMap<_, _>>());
        own.map(drop)
    }
}
