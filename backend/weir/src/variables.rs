//! `--var`, which every command takes that reads documents or scripts.

use weir_model::{
    problem::Problem,
    variables::{Variables, check},
};

/// The values that `--var` gives to variables.
#[derive(clap::Args)]
pub struct VariableArgs {
    /// The value of ${var.NAME}, in place of the project's
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    given: Vec<(String, String)>,
}

fn assignment(argument: &str) -> Result<(String, String), String> {
    let (name, value) = argument.split_once('=').ok_or("write NAME=VALUE")?;
    check(&[(name.to_owned(), value.into())].into()).map_err(|problems| Problem::lines(&problems).to_string())?;
    Ok((name.to_owned(), value.to_owned()))
}

impl VariableArgs {
    /// Of two values for one name, the later counts.
    pub fn values(&self) -> Variables {
        self.given.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect()
    }

    /// Warns of each `--var` that no text refers to. A misspelled name would otherwise be ignored silently.
    pub fn warn_of_unused(&self, texts: &[&str]) {
        let is_used = |name: &String| texts.iter().any(|text| text.contains(&format!("${{var.{name}}}")));
        for name in self.values().keys().filter(|name| !is_used(name)) {
            eprintln!("warning: nothing refers to the variable `{name}`");
        }
    }
}
