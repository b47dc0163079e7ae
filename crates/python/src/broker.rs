//! `keyfold.Broker`: arguments in, results out, and the GIL let go in between.
#![expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use keyfold_broker::{
    self as core, Attach, BrokerError, Chain, Change, Home, ProfileName, Reach, Request, Shelf,
    ToolCall, Warden, Wardens, Write,
    guard::{Language, Subject, skill::Bundle},
    redact::Policy,
};
use pyo3::prelude::*;
use serde::Serialize;
use serde_json::Value;

use crate::{
    error::{invalid, parsed, raised},
    pool::Pool,
    redact::{Data, Redactor},
    run::{self, Callback, Completed, Consignment, Words},
    scope::Scope,
    verdict::Assessment,
};

type Object<'py> = Bound<'py, PyAny>;

#[pyclass(frozen, module = "keyfold")]
pub(crate) struct Broker {
    broker: core::Broker,
    wardens: Wardens,
}

impl Broker {
    fn warden(&self, py: Python<'_>, profile: Option<&str>, reach: Reach) -> PyResult<Arc<Warden>> {
        let name: Option<ProfileName> = profile.map(parsed).transpose()?;
        let load = || py.detach(|| self.wardens.get(name.as_ref(), reach)).map_err(raised);
        self.wardens.current(name.as_ref(), reach).map_or_else(load, Ok)
    }

    /// With no profile there are only this process's own secrets to mask.
    fn tenant(&self, py: Python<'_>, profile: Option<&str>) -> PyResult<Arc<Warden>> {
        self.warden(py, profile, if profile.is_some() { Reach::Profile } else { Reach::Process })
    }

    fn guard<T: Serialize + Send>(
        &self,
        py: Python<'_>,
        profile: Option<&str>,
        work: impl FnOnce(&Chain<'_>) -> Result<T, BrokerError> + Send,
    ) -> PyResult<Assessment> {
        let warden = self.tenant(py, profile)?;
        Assessment::of(py.detach(|| work(&warden.chain(None, None))).map_err(raised)?)
    }
}

fn request(
    profile: &str,
    command: Words,
    session: Option<String>,
    approve: Option<Py<PyAny>>,
) -> PyResult<Request> {
    let mut request = Request::new(parsed(profile)?, command.into());
    (request.session, request.keeps_values) = (session, true);
    request.approver = approve.map(|function| Arc::new(Callback(function)) as _);
    Ok(request)
}

fn here(cwd: Option<PathBuf>) -> Option<PathBuf> {
    cwd.map_or_else(std::env::current_dir, std::path::absolute).ok()
}

fn as_text(path: &Path) -> String {
    path.to_string_lossy().into()
}

fn policy(env_dump: bool) -> Policy {
    if env_dump { Policy::EnvDump } else { Policy::Standard }
}

fn json(args: &Object<'_>) -> PyResult<Value> {
    let text = args.py().import("json")?.call_method1("dumps", (args,))?;
    serde_json::from_str(text.extract()?).map_err(|_| invalid("the arguments are not valid JSON"))
}

#[pymethods]
impl Broker {
    #[new]
    #[pyo3(signature = (home = None, multiplex = false))]
    fn new(py: Python<'_>, home: Option<PathBuf>, multiplex: bool) -> PyResult<Self> {
        let expanded =
            |home| py.import("os.path")?.call_method1("expanduser", (home,))?.extract::<PathBuf>();
        let home = match home {
            Some(home) => expanded(home)?,
            None => Home::locate().map_err(raised)?.root().into(),
        };
        let launcher: PathBuf =
            py.import("keyfold._command")?.call_method0("command")?.extract()?;
        let broker = core::Broker::open(Home::at(std::path::absolute(home)?)).map_err(raised)?;
        let broker = broker.called_by("python").launching_with(&launcher);
        let broker = if multiplex { broker.multiplexed() } else { broker };
        Ok(Self { wardens: Wardens::new(broker.clone()), broker })
    }

    #[getter]
    fn home(&self) -> &Path {
        self.broker.home().root()
    }

    fn profiles(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let names = py.detach(|| self.broker.profile_names()).map_err(raised)?;
        Ok(names.iter().map(ToString::to_string).collect())
    }

    fn names(&self, py: Python<'_>, profile: &str) -> PyResult<Vec<String>> {
        let warden = self.tenant(py, Some(profile))?;
        Ok(warden.profile().iter().flat_map(|own| own.names()).map(Into::into).collect())
    }

    fn scope(&self, py: Python<'_>, profile: &str) -> PyResult<Scope> {
        let name = parsed(profile)?;
        py.detach(|| self.broker.scope(&name)).map(Scope).map_err(raised)
    }

    #[pyo3(signature = (profile, data, *, env_dump = false))]
    fn redact<'py>(
        &self,
        profile: Option<&str>,
        data: &Object<'py>,
        env_dump: bool,
    ) -> PyResult<Object<'py>> {
        let (warden, own) = (self.tenant(data.py(), profile)?, Data::of(data)?);
        let clean = own.through(data.py(), |bytes| {
            warden.redactor().stream_with(policy(env_dump)).whole(bytes)
        });
        own.like(data, &clean)
    }

    #[pyo3(signature = (profile, *, env_dump = false))]
    fn redactor(
        &self,
        py: Python<'_>,
        profile: Option<&str>,
        env_dump: bool,
    ) -> PyResult<Redactor> {
        Ok(Redactor::new(self.tenant(py, profile)?.redactor().stream_with(policy(env_dump)), None))
    }

    #[pyo3(signature = (profile, command = None, *, code = None, language = "python", read = None, write = None, url = None, session = None, cwd = None))]
    fn check(
        &self,
        py: Python<'_>,
        profile: Option<&str>,
        command: Option<Words>,
        code: Option<String>,
        language: &str,
        read: Option<PathBuf>,
        write: Option<PathBuf>,
        url: Option<&str>,
        session: Option<&str>,
        cwd: Option<PathBuf>,
    ) -> PyResult<Assessment> {
        let subject = match (command, code, read, write, url) {
            (Some(words), None, None, None, None) => Ok(core::Command::from(words).subject()),
            (None, Some(code), None, None, None) if language == "shell" => {
                Ok(Subject::Script(code))
            }
            (None, Some(code), None, None, None) => Ok(Subject::Code(
                Language::of_name(language)
                    .ok_or_else(|| invalid("that language cannot be judged"))?,
                code,
            )),
            (None, None, Some(path), None, None) => Ok(Subject::Read(as_text(&path))),
            (None, None, None, Some(path), None) => Ok(Subject::Write(as_text(&path))),
            (None, None, None, None, Some(url)) => Err(url),
            _ => return Err(invalid("give one of command, code, read, write and url")),
        };
        let warden = self.tenant(py, profile)?;
        let checked = py.detach(|| {
            let chain = warden.chain(session, here(cwd).as_deref());
            subject.map_or_else(|url| chain.check_url(url), |subject| chain.check(&subject))
        });
        checked.map(|own| Assessment::new(own.verdict, own.findings, own.notes)).map_err(raised)
    }

    #[pyo3(signature = (profile, command, *, stdin = None, timeout = None, cwd = None, sandbox = None, session = None, approve = None, text = true))]
    fn run(
        &self,
        py: Python<'_>,
        profile: &str,
        command: Words,
        stdin: Option<&Object<'_>>,
        timeout: Option<f64>,
        cwd: Option<PathBuf>,
        sandbox: Option<String>,
        session: Option<String>,
        approve: Option<Py<PyAny>>,
        text: bool,
    ) -> PyResult<Completed> {
        let mut request = request(profile, command, session, approve)?;
        let stdin = stdin.map(Data::of).transpose()?;
        request.attach = Attach::Piped(stdin.map(|own| own.bytes.into()).unwrap_or_default());
        request.timeout = timeout.map(Duration::try_from_secs_f64).transpose().map_err(invalid)?;
        (request.folder, request.sandbox) = (here(cwd), sandbox);
        run::run(py, &self.broker, request, text)
    }

    #[pyo3(signature = (profile, command, *, session = None, approve = None))]
    fn consign(
        &self,
        py: Python<'_>,
        profile: &str,
        command: Words,
        session: Option<String>,
        approve: Option<Py<PyAny>>,
    ) -> PyResult<Consignment> {
        let request = request(profile, command, session, approve)?;
        Consignment::new(py, py.detach(|| self.broker.consign(request)).map_err(raised)?)
    }

    fn pool(&self, py: Python<'_>, profile: &str, provider: &str) -> PyResult<Pool> {
        let (name, provider) = (parsed(profile)?, parsed(provider)?);
        py.detach(|| self.broker.pool(&name, &provider)).map(Pool).map_err(raised)
    }

    #[pyo3(signature = (profile, data, scope = "context"))]
    fn scan_text(
        &self,
        profile: Option<&str>,
        data: &Object<'_>,
        scope: &str,
    ) -> PyResult<Assessment> {
        let (own, scope) = (Data::of(data)?, parsed(scope)?);
        self.guard(data.py(), profile, |chain| chain.scan_text(&own.bytes, scope))
    }

    #[pyo3(signature = (profile, data, name = "AGENTS.md"))]
    fn scan_context(
        &self,
        profile: Option<&str>,
        data: &Object<'_>,
        name: &str,
    ) -> PyResult<Assessment> {
        let own = Data::of(data)?;
        self.guard(data.py(), profile, |chain| chain.scan_context(name, &own.bytes))
    }

    #[pyo3(signature = (profile, data, name = "MEMORY.md"))]
    fn scan_memory(
        &self,
        profile: Option<&str>,
        data: &Object<'_>,
        name: &str,
    ) -> PyResult<Assessment> {
        let own = Data::of(data)?;
        self.guard(data.py(), profile, |chain| chain.scan_memory(name, &own.bytes))
    }

    fn wrap(&self, profile: Option<&str>, data: &Object<'_>, source: &str) -> PyResult<Assessment> {
        let own = Data::of(data)?;
        self.guard(data.py(), profile, |chain| chain.scan_result(source, &own.bytes))
    }

    #[pyo3(signature = (profile, folder, source, *, force = false))]
    fn scan_skill(
        &self,
        py: Python<'_>,
        profile: Option<&str>,
        folder: PathBuf,
        source: &str,
        force: bool,
    ) -> PyResult<Assessment> {
        let skill = py.detach(|| Bundle::of_folder(&folder))?;
        self.guard(py, profile, |chain| chain.scan_skill(&skill, source, force))
    }

    fn scan_package(
        &self,
        py: Python<'_>,
        profile: Option<&str>,
        command: Words,
    ) -> PyResult<Assessment> {
        self.guard(py, profile, |chain| {
            chain.scan_packages(&core::Command::from(command).subject())
        })
    }

    #[pyo3(signature = (profile, kind, path, data, *, append = false, summary = None))]
    fn write(
        &self,
        py: Python<'_>,
        profile: &str,
        kind: &str,
        path: &str,
        data: Option<&Object<'_>>,
        append: bool,
        summary: Option<String>,
    ) -> PyResult<Assessment> {
        let kind: Shelf = serde_json::from_value(kind.into()).map_err(invalid)?;
        let change = match data.map(Data::of).transpose()? {
            Some(own) if append => Change::Append(own.bytes.into()),
            Some(own) => Change::Replace(own.bytes.into()),
            None => Change::Delete,
        };
        let write = Write { kind, path: parsed(path)?, change, summary, is_staged: false };
        self.guard(py, Some(profile), |chain| chain.write(&write))
    }

    #[pyo3(signature = (profile, tool, args, *, session = None, cwd = None))]
    fn before_tool(
        &self,
        profile: Option<&str>,
        tool: &str,
        args: &Object<'_>,
        session: Option<&str>,
        cwd: Option<PathBuf>,
    ) -> PyResult<Assessment> {
        let (warden, input, folder) =
            (self.warden(args.py(), profile, Reach::Process)?, json(args)?, here(cwd));
        let mut call = ToolCall::new(tool, &input);
        (call.session, call.folder) = (session, folder.as_deref());
        let ruling = args.py().detach(|| warden.before(&call)).map_err(raised)?;
        let mut assessment = Assessment::new(ruling.verdict, ruling.findings, ruling.notes);
        assessment.reason = Some(ruling.reason).filter(|reason| !reason.is_empty());
        Ok(assessment)
    }

    #[pyo3(signature = (profile, tool, args, result, *, session = None, cwd = None, wrap = None))]
    fn after_tool(
        &self,
        profile: Option<&str>,
        tool: &str,
        args: &Object<'_>,
        result: &Object<'_>,
        session: Option<&str>,
        cwd: Option<PathBuf>,
        wrap: Option<bool>,
    ) -> PyResult<String> {
        let warden = self.warden(args.py(), profile, Reach::Process)?;
        let (input, result) = (json(args)?, Data::of(result)?);
        let mut call = ToolCall::new(tool, &input);
        call.folder = cwd.as_deref();
        (call.session, call.is_untrusted) = (session, wrap.unwrap_or(call.is_untrusted));
        args.py()
            .detach(|| warden.after_text(&call, &String::from_utf8_lossy(&result.bytes)))
            .map_err(raised)
    }
}
