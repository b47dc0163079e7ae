use keyfold_broker::pool::{self, Answer};
use pyo3::{prelude::*, types::PyString};

use crate::{
    error::{invalid, raised},
    redact::Data,
    scope::text,
};

#[pyclass(frozen, module = "keyfold")]
pub(crate) struct Pool(pub(crate) pool::Pool);

#[pyclass(frozen, module = "keyfold")]
pub(crate) struct Lease(pool::Lease);

type Given<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

fn answer(status: u16, retry_after: Given<'_, '_>, body: Given<'_, '_>) -> PyResult<Answer> {
    if !(100..600).contains(&status) {
        return Err(invalid("`status` must be 100 to 599"));
    }
    let (retry_after, body) =
        (retry_after.map(ToString::to_string), body.map(Data::of).transpose()?);
    Ok(Answer::from_http(
        status,
        retry_after.as_deref(),
        body.as_ref().map_or(&[], |body| &body.bytes),
    ))
}

#[pymethods]
impl Pool {
    fn lease(&self, py: Python<'_>) -> PyResult<Lease> {
        let lease = self.0.try_lease(&[]).map_or_else(|| py.detach(|| self.0.lease()), Ok);
        lease.map(Lease).map_err(raised)
    }

    #[pyo3(signature = (lease, status, *, retry_after = None, body = None))]
    fn report(
        &self,
        py: Python<'_>,
        lease: &Lease,
        status: u16,
        retry_after: Given<'_, '_>,
        body: Given<'_, '_>,
    ) -> PyResult<()> {
        let answer = answer(status, retry_after, body)?;
        py.detach(|| self.0.report(&lease.0, &answer)).map_err(raised)
    }

    #[pyo3(signature = (lease, status, *, retry_after = None, body = None))]
    fn retry(
        &self,
        py: Python<'_>,
        lease: &Lease,
        status: u16,
        retry_after: Given<'_, '_>,
        body: Given<'_, '_>,
    ) -> PyResult<Lease> {
        let answer = answer(status, retry_after, body)?;
        py.detach(|| self.0.retry(lease.0.clone(), &answer)).map(Lease).map_err(raised)
    }
}

#[pymethods]
impl Lease {
    #[getter]
    fn id(&self) -> &str {
        self.0.id()
    }

    #[getter]
    fn label(&self) -> &str {
        self.0.label()
    }

    #[getter]
    fn value<'py>(&self, py: Python<'py>) -> Bound<'py, PyString> {
        text(py, self.0.value())
    }

    fn __repr__(&self) -> String {
        format!("<keyfold.Lease {}>", self.0.id())
    }
}
