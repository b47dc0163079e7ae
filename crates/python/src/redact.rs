//! Text and bytes, through the redactor and back as what they were.

use std::{borrow::Cow, sync::Mutex};

use keyfold_broker::{
    locked,
    redact::{Report, Stream},
};
use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyBytes, PyString},
};

use crate::error::invalid;

/// Less is done sooner than the GIL is handed over and got back.
const BRIEF: usize = 16 << 10;

pub(crate) struct Data<'a> {
    pub(crate) bytes: Cow<'a, [u8]>,
    is_text: bool,
}

impl<'a> Data<'a> {
    pub(crate) fn of(data: &'a Bound<'_, PyAny>) -> PyResult<Self> {
        let Ok(text) = data.cast::<PyString>() else {
            let bytes =
                data.extract().map_err(|_| PyTypeError::new_err("expected str or bytes"))?;
            return Ok(Self { bytes, is_text: false });
        };
        let bytes = match text.to_str() {
            Ok(text) => text.as_bytes().into(),
            // What `os.fsdecode` or `json.loads` gives may have half a character.
            Err(_) => text
                .call_method1("encode", ("utf-8", "surrogatepass"))?
                .extract::<Vec<u8>>()?
                .into(),
        };
        Ok(Self { bytes, is_text: true })
    }

    pub(crate) fn through<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&[u8]) -> T + Send,
    ) -> T {
        if self.bytes.len() < BRIEF { work(&self.bytes) } else { py.detach(|| work(&self.bytes)) }
    }

    pub(crate) fn like<'py>(
        &self,
        original: &Bound<'py, PyAny>,
        clean: &[u8],
    ) -> PyResult<Bound<'py, PyAny>> {
        match self.is_text && *self.bytes == *clean {
            true => Ok(original.clone()),
            false => object(original.py(), clean, self.is_text),
        }
    }
}

fn object<'py>(py: Python<'py>, bytes: &[u8], is_text: bool) -> PyResult<Bound<'py, PyAny>> {
    if !is_text {
        return Ok(PyBytes::new(py, bytes).into_any());
    }
    let decoded = |errors: &str| PyBytes::new(py, bytes).call_method1("decode", ("utf-8", errors));
    let text = PyString::from_bytes(py, bytes).map(Bound::into_any);
    text.or_else(|_| decoded("surrogatepass")).or_else(|_| decoded("replace"))
}

#[pyclass(frozen, module = "keyfold")]
pub(crate) struct Redactor(Mutex<State>);

struct State {
    stream: Option<Stream>,
    /// Whether it was fed text, once it has been fed.
    is_text: Option<bool>,
    /// The stream may let go of half a character.
    clean: Vec<u8>,
    report: Report,
}

impl State {
    fn stream(&mut self) -> PyResult<(&mut Stream, &mut Vec<u8>)> {
        Ok((
            self.stream.as_mut().ok_or_else(|| invalid("the redactor has finished"))?,
            &mut self.clean,
        ))
    }

    fn take(&mut self) -> (Vec<u8>, bool) {
        let is_text = self.is_text.unwrap_or(true);
        let last = self.clean.iter().rposition(|byte| byte & 0xc0 != 0x80).unwrap_or(0);
        let is_cut = std::str::from_utf8(&self.clean[last..])
            .is_err_and(|error| error.error_len().is_none());
        let rest = if is_text && is_cut && self.stream.is_some() {
            self.clean.split_off(last)
        } else {
            Vec::new()
        };
        (std::mem::replace(&mut self.clean, rest), is_text)
    }
}

impl Redactor {
    pub(crate) fn new(stream: Stream, is_text: Option<bool>) -> Self {
        Self(Mutex::new(State {
            stream: Some(stream),
            is_text,
            clean: Vec::new(),
            report: Report::default(),
        }))
    }

    pub(crate) fn report(&self) -> Report {
        locked(&self.0).report.clone()
    }
}

#[pymethods]
impl Redactor {
    fn feed<'py>(&self, chunk: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let data = Data::of(chunk)?;
        let (clean, is_text) = data.through(chunk.py(), |bytes| {
            let mut state = locked(&self.0);
            if *state.is_text.get_or_insert(data.is_text) != data.is_text {
                return Err(PyTypeError::new_err("one redactor takes str or bytes, not both"));
            }
            state.stream().map(|(stream, clean)| stream.feed(bytes, clean))?;
            Ok(state.take())
        })?;
        object(chunk.py(), &clean, is_text)
    }

    fn idle<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mut state = locked(&self.0);
        state.stream().map(|(stream, clean)| stream.idle(clean))?;
        let (clean, is_text) = state.take();
        drop(state);
        object(py, &clean, is_text)
    }

    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mut state = locked(&self.0);
        if let Some(stream) = state.stream.take() {
            state.report = stream.finish(&mut state.clean);
        }
        let (clean, is_text) = state.take();
        drop(state);
        object(py, &clean, is_text)
    }

    #[getter]
    fn masks(&self) -> std::collections::BTreeMap<String, u64> {
        self.report().masks
    }
}
