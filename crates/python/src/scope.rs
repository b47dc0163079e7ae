//! Scopes, which follow `contextvars`.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use keyfold_broker::Secret;
use pyo3::{
    intern,
    prelude::*,
    sync::PyOnceLock,
    types::{PyList, PyString},
};

use crate::error::{UnscopedSecretError, coded};

/// The variable, and its `get`. It holds the innermost [`Entered`], or `None`.
fn variable(py: Python<'_>) -> PyResult<&(Py<PyAny>, Py<PyAny>)> {
    static VARIABLE: PyOnceLock<(Py<PyAny>, Py<PyAny>)> = PyOnceLock::new();
    VARIABLE.get_or_try_init(py, || {
        let defaults = pyo3::types::IntoPyDict::into_py_dict([("default", py.None())], py)?;
        let class = py.import("contextvars")?.getattr("ContextVar")?;
        let variable = class.call(("keyfold.scope",), Some(&defaults))?;
        Ok((variable.clone().unbind(), variable.getattr("get")?.unbind()))
    })
}

fn innermost(py: Python<'_>) -> PyResult<Option<Bound<'_, Entered>>> {
    Ok(variable(py)?.1.bind(py).call0()?.cast_into_exact().ok())
}

/// It keeps no token, so that any number of threads and tasks can be in one [`Scope`] at once.
#[pyclass(frozen)]
struct Entered {
    scope: keyfold_broker::Scope,
    outer: Option<Py<Entered>>,
}

#[pyclass(frozen, module = "keyfold")]
pub(crate) struct Scope(pub(crate) keyfold_broker::Scope);

#[pymethods]
impl Scope {
    #[getter]
    fn profile(&self) -> &str {
        self.0.profile().as_str()
    }

    fn __enter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        let py = this.py();
        let entered =
            Entered { scope: this.get().0.clone(), outer: innermost(py)?.map(Bound::unbind) };
        variable(py)?.0.call_method1(py, intern!(py, "set"), (entered,))?;
        Ok(this)
    }

    fn __exit__(
        &self,
        py: Python<'_>,
        _kind: Py<PyAny>,
        error: Option<Bound<'_, PyAny>>,
        _trace: Py<PyAny>,
    ) -> PyResult<()> {
        // It may hold a value, and be logged out here. One that takes no attribute goes on as it is.
        let _ = error.map(|error| {
            let own = error.getattr("__dict__")?;
            own.call_method1("setdefault", ("_keyfold_profiles", PyList::empty(py)))?
                .call_method1("append", (self.profile(),))
        });
        let inner = innermost(py)?;
        let outer = inner.as_ref().and_then(|inner| inner.get().outer.as_ref());
        variable(py)?.0.call_method1(py, intern!(py, "set"), (outer,)).map(drop)
    }

    fn __repr__(&self) -> String {
        format!("<keyfold.Scope {}>", self.profile())
    }
}

pub(crate) fn text<'py>(py: Python<'py>, value: &Secret) -> Bound<'py, PyString> {
    match value.expose_str() {
        Some(text) => PyString::new(py, text),
        None => OsStr::from_bytes(value.expose())
            .into_pyobject(py)
            .unwrap_or_else(|never| match never {}),
    }
}

#[pyfunction]
#[pyo3(signature = (name, default = None))]
pub(crate) fn get_secret<'py>(
    py: Python<'py>,
    name: &str,
    default: Option<Bound<'py, PyAny>>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let value = match innermost(py)? {
        Some(entered) => entered.get().scope.get(name),
        None => keyfold_broker::get_secret(name).map_err(|_| unscoped(py, name))?,
    };
    Ok(value.map(|value| text(py, &value).into_any()).or(default))
}

fn unscoped(py: Python<'_>, name: &str) -> PyErr {
    let place = || -> PyResult<String> {
        let frame = py.import("sys")?.call_method0("_getframe")?;
        Ok(format!(
            ", at {}:{}",
            frame.getattr("f_code")?.getattr("co_filename")?,
            frame.getattr("f_lineno")?
        ))
    };
    let message = format!(
        "{name} was read outside any profile's scope{}\nhint: wrap the work in `with broker.scope(NAME):`, \
         and start threads with `contextvars.copy_context().run`",
        place().unwrap_or_default()
    );
    coded(UnscopedSecretError::new_err(message), "unscoped")
}

#[pyfunction]
pub(crate) fn current_profile(py: Python<'_>) -> PyResult<Option<String>> {
    Ok(innermost(py)?.map(|entered| entered.get().scope.profile().to_string()))
}
