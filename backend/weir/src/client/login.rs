//! `weir login`: gets a token from a server, and keeps it for later commands.

use std::{io::IsTerminal, process::Command};

use anyhow::{Context, Result};
use serde_json::json;

use super::server::Server;

/// The arguments of `weir login`.
#[derive(clap::Args)]
pub struct Args {
    #[arg(long, short, env = "WEIR_USERNAME", default_value = weir_control::FIRST_USER)]
    username: String,
    /// [default: asked for, or read from standard input]
    #[arg(long, env = "WEIR_PASSWORD", hide_env_values = true)]
    password: Option<String>,
}

pub async fn login(server: &Server, Args { username, password }: Args) -> Result<()> {
    let password = password.map_or_else(|| ask_password(&username), Ok)?;
    let session = server.post(&["login"], json!({"username": username, "password": password})).await?;
    server.remember(session["token"].as_str().context("the server gave no token")?)?;
    server.report(&session, format_args!("Logged in at {} as {username}.", server.url))
}

fn ask_password(username: &str) -> Result<String> {
    let (mut line, typed) = (String::new(), std::io::stdin().is_terminal());
    let set_echo =
        |setting| Command::new("stty").arg(setting).status().context("cannot hide the password; set WEIR_PASSWORD");
    if typed {
        set_echo("-echo")?;
        eprint!("Password for {username}: ");
    }
    let read = std::io::stdin().read_line(&mut line);
    if typed {
        set_echo("echo")?;
        eprintln!();
    }
    read?;
    Ok(line.trim_end_matches(['\r', '\n']).to_owned())
}
