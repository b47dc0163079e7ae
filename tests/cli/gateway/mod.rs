//! `keyfold serve`, over real connections.

mod admin;
mod approvals;
mod calls;
mod confinement;
mod exec;
pub(crate) mod harness;
mod isolation;
mod limits;
mod transport;
