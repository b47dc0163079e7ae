use keyfold_broker::{BrokerError, StoreError, pool::PoolError};
use pyo3::{
    create_exception,
    exceptions::{PyException, PyValueError},
    prelude::*,
};

create_exception!(
    keyfold,
    KeyfoldError,
    PyException,
    "keyfold did not do what was asked. `code` names the cause."
);
create_exception!(
    keyfold,
    UnscopedSecretError,
    KeyfoldError,
    "A secret was read outside any scope, in a process that serves many profiles."
);
create_exception!(
    keyfold,
    RefusedError,
    KeyfoldError,
    "The guard chain did not let a command run."
);
create_exception!(
    keyfold,
    PoolExhaustedError,
    KeyfoldError,
    "A pool has no key that can be used now."
);

pub(crate) fn raised(error: impl Into<BrokerError>) -> PyErr {
    let error = error.into();
    let (message, code) = (error.to_string(), error.code());
    match error {
        BrokerError::Refused(_) => coded(RefusedError::new_err(message), code),
        BrokerError::Pool(PoolError::Exhausted { .. }) => {
            coded(PoolExhaustedError::new_err(message), code)
        }
        BrokerError::Store(StoreError::UnknownProfile { .. }) => {
            coded(KeyfoldError::new_err(message), "unknown_profile")
        }
        _ => coded(KeyfoldError::new_err(message), code),
    }
}

pub(crate) fn coded(error: PyErr, code: &str) -> PyErr {
    Python::attach(|py| error.value(py).setattr("code", code).err().unwrap_or(error))
}

pub(crate) fn invalid(why: impl ToString) -> PyErr {
    PyValueError::new_err(why.to_string())
}

/// A name that is checked as it is on the command line.
pub(crate) fn parsed<T: std::str::FromStr<Err: ToString>>(text: &str) -> PyResult<T> {
    text.parse().map_err(invalid)
}
