//! A streaming secret redactor and tag scrubber.
