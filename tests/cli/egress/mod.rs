//! The egress proxy, against servers on loopback.

mod failover;
mod gateway;
mod harness;
mod placeholders;
mod replies;
mod rules;
mod swap;
