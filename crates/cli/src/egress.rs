//! `keyfold egress`.

use clap::Subcommand;
use keyfold_broker::BindingRow;

use crate::{
    args::Format,
    context::Context,
    error::CliError,
    table::{or_dash, table},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum EgressCommand {
    /// List the variables that commands get placeholders for, and where their keys may go
    List(Format),
}

pub(crate) fn egress(context: &Context, command: EgressCommand) -> Result<(), CliError> {
    let (broker, EgressCommand::List(format)) = (context.broker()?, command);
    let rows = broker.bindings(&context.profile(&broker)?)?;
    let cells = |row: &BindingRow| {
        let under = if row.gateway_only { "the gateway" } else { "run and the gateway" };
        [row.name.clone(), or_dash(row.pool.as_ref()), under.into(), row.hosts.join(", ")]
    };
    format
        .print(&rows, table(["NAME", "POOL", "PLACEHOLDER UNDER", "HOSTS"], rows.iter().map(cells)))
}
