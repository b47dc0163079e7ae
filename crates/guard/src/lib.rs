//! Judgements on shell commands, from a real parse.
