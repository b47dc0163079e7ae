//! Start a command with an exact environment and supervise it.
