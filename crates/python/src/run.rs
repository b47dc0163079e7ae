//! Commands: those that keyfold runs, and those that it hands to an adapter.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, sync::Mutex, time::Duration};

use keyfold_broker::{
    Alert, Approver, Broker, Command, CredentialFile, Decision, Exit, Request, locked,
    redact::Report,
};
use pyo3::{
    prelude::*,
    types::{PyBytes, PyDict, PyString},
};

use crate::{
    error::{invalid, raised},
    redact::Redactor,
    scope::text,
};

/// How soon Ctrl-C is noticed.
const SIGNALS: Duration = Duration::from_millis(100);

#[derive(FromPyObject)]
pub(crate) enum Words {
    #[pyo3(annotation = "str")]
    Script(String),
    #[pyo3(annotation = "list of str")]
    Argv(Vec<PathBuf>),
}

impl From<Words> for Command {
    fn from(words: Words) -> Self {
        match words {
            Words::Script(text) => Self::Script(text.into()),
            Words::Argv(argv) => Self::Argv(argv.into_iter().map(Into::into).collect()),
        }
    }
}

/// A function that is given an alert and returns one of its choices.
#[derive(Debug)]
pub(crate) struct Callback(pub(crate) Py<PyAny>);

impl Approver for Callback {
    fn ask(&self, alert: &Alert<'_>) -> Option<Decision> {
        let ask = |py: Python<'_>| -> PyResult<String> {
            let (fields, choices) = (PyDict::new(py), alert.choices.iter().map(|one| one.name()));
            fields.set_item("profile", alert.profile.as_str())?;
            fields.set_item("command", alert.command)?;
            fields.set_item(
                "findings",
                Vec::from_iter(alert.findings.iter().map(ToString::to_string)),
            )?;
            fields.set_item("choices", Vec::from_iter(choices))?;
            self.0.call1(py, (fields,))?.extract(py)
        };
        // No exception can pass through the broker, so one is shown and denies.
        let name =
            Python::try_attach(|py| ask(py).map_err(|error| error.write_unraisable(py, None)).ok());
        let chosen =
            alert.choices.iter().find(|one| Some(one.name()) == name.clone().flatten().as_deref());
        Some(chosen.copied().unwrap_or(Decision::Deny))
    }
}

#[pyclass(frozen, get_all, module = "keyfold")]
pub(crate) struct Completed {
    returncode: u8,
    stdout: Py<PyAny>,
    stderr: Py<PyAny>,
    timed_out: bool,
    masks: BTreeMap<String, u64>,
    notes: Vec<String>,
}

#[pymethods]
impl Completed {
    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (stdout, stderr) = (self.stdout.bind(py).repr()?, self.stderr.bind(py).repr()?);
        Ok(format!("<keyfold.Completed {} stdout={stdout} stderr={stderr}>", self.returncode))
    }
}

pub(crate) fn run(
    py: Python<'_>,
    broker: &Broker,
    request: Request,
    is_text: bool,
) -> PyResult<Completed> {
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let outcome = py.detach(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let interrupted = async {
            loop {
                tokio::time::sleep(SIGNALS).await;
                if let Some(Err(error)) = Python::try_attach(|py| py.check_signals()) {
                    return error;
                }
            }
        };
        let outcome = runtime.block_on(async {
            tokio::select! {
                outcome = broker.run(request, &mut stdout, &mut stderr) => outcome.map_err(raised),
                error = interrupted => Err(error),
            }
        });
        // An approver may still be waiting.
        runtime.shutdown_background();
        outcome
    })?;
    let output = |bytes: &[u8]| match is_text {
        true => PyString::new(py, &String::from_utf8_lossy(bytes)).into_any().unbind(),
        false => PyBytes::new(py, bytes).into_any().unbind(),
    };
    let stopped = Vec::from_iter(outcome.stopped.map(|stop| stop.reason.into()));
    Ok(Completed {
        returncode: outcome.exit.code(),
        stdout: output(&stdout),
        stderr: output(&stderr),
        timed_out: outcome.exit == Exit::TimedOut,
        masks: outcome.report().masks,
        notes: [stopped, outcome.warnings, outcome.notes].concat(),
    })
}

#[pyclass(frozen, module = "keyfold")]
pub(crate) struct Consignment {
    #[pyo3(get)]
    argv: Vec<OsString>,
    #[pyo3(get)]
    stdout: Py<Redactor>,
    #[pyo3(get)]
    stderr: Py<Redactor>,
    open: Mutex<Option<keyfold_broker::Consignment>>,
}

impl Consignment {
    pub(crate) fn new(py: Python<'_>, own: keyfold_broker::Consignment) -> PyResult<Self> {
        let redactor =
            || Py::new(py, Redactor::new(own.stream().expect("it is never raw"), Some(false)));
        Ok(Self {
            argv: own.argv().into(),
            stdout: redactor()?,
            stderr: redactor()?,
            open: Some(own).into(),
        })
    }

    fn with<T>(&self, work: impl FnOnce(&keyfold_broker::Consignment) -> T) -> PyResult<T> {
        locked(&self.open).as_ref().map(work).ok_or_else(|| invalid("the consignment has finished"))
    }
}

#[pymethods]
impl Consignment {
    fn env<'py>(&self, py: Python<'py>, folder: PathBuf) -> PyResult<Bound<'py, PyDict>> {
        let env = self.with(|own| own.env(&folder))?;
        pyo3::types::IntoPyDict::into_py_dict(
            env.iter().map(|(name, value)| (name, text(py, value))),
            py,
        )
    }

    fn tar<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let tar =
            self.with(|own| (!own.files().is_empty()).then(|| CredentialFile::pack(own.files())))?;
        Ok(tar.transpose()?.map(|tar| PyBytes::new(py, tar.expose())))
    }

    fn finish(&self, py: Python<'_>, returncode: Option<u8>) -> PyResult<()> {
        let mut report = Report::default();
        [&self.stdout, &self.stderr].iter().for_each(|one| report.add(&one.get().report()));
        let own = locked(&self.open).take();
        py.detach(|| own.map_or(Ok(()), |own| own.finish(returncode, report))).map_err(raised)
    }
}
