//! The keyfold library: scopes, commands, redaction and audit behind one Broker.
