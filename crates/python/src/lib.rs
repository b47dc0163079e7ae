//! `keyfold._native`: the broker, for Python. `_native.pyi` documents it.

mod broker;
mod error;
mod pool;
mod redact;
mod run;
mod scope;
mod verdict;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        broker::Broker,
        error::{KeyfoldError, PoolExhaustedError, RefusedError, UnscopedSecretError},
        pool::{Lease, Pool},
        redact::Redactor,
        run::{Completed, Consignment},
        scope::{Scope, current_profile, get_secret},
        verdict::{Assessment, Finding},
    };

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "it is Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
