//! The Rust column of `interfaces.py`, which makes the inputs and checks the answers. Each line of
//! standard input is `[feature, profile, input, calls]`, and gets the line `[seconds, answers]`.

use std::{
    collections::BTreeSet,
    error::Error,
    fs,
    hint::black_box,
    io::{self, Write as _},
    time::Instant,
};

use keyfold_broker::{
    Broker, BrokerError, Change, Command, EntryRow, Home, ImportOptions, ProfileName, Reach,
    Request, Scan, Secret, Shelf, Wardens, Write, doctor, get_secret,
    guard::{Language, Subject, skill::Bundle, threat::Scope},
};
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;
/// The seconds for all the calls, and each answer that they gave.
type Timed = (f64, BTreeSet<String>);

struct Job {
    feature: String,
    profile: ProfileName,
    /// The input itself, or the path of a file or folder that has it.
    input: String,
    calls: usize,
}

impl Job {
    fn time<T, E: Into<Box<dyn Error>>>(
        &self,
        mut call: impl FnMut() -> Result<T, E>,
        show: impl Fn(T) -> String,
    ) -> Result<Timed> {
        let mut answers = Vec::with_capacity(self.calls);
        let start = Instant::now();
        for _ in 0..self.calls {
            answers.push(black_box(call().map_err(Into::into)?));
        }
        Ok((start.elapsed().as_secs_f64(), answers.into_iter().map(show).collect()))
    }

    fn pair(&self) -> Result<(&str, &str)> {
        Ok(self.input.split_once('=').ok_or("the input is not NAME=VALUE")?)
    }
}

fn text(bytes: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(bytes.as_ref()).into()
}

/// The features that a program would ask of a profile which it keeps loaded.
fn guard(job: &Job, wardens: &Wardens) -> Result<Timed> {
    let warden = wardens.get(Some(&job.profile), Reach::Profile)?;
    let folder = std::env::current_dir()?;
    let chain = warden.chain(None, Some(&folder));
    let check = |subject| job.time(|| chain.check(&subject), |one| json!(one).to_string());
    let scan = |how: &dyn Fn(&[u8]) -> Result<Scan, BrokerError>| {
        let bytes = fs::read(&job.input)?;
        job.time(|| how(&bytes), |one| json!(one).to_string())
    };
    match job.feature.as_str() {
        "redact" => {
            let bytes = fs::read(&job.input)?;
            job.time(|| io::Result::Ok(warden.redactor().redact(&bytes)), text)
        }
        "command" => check(Subject::Script(job.input.clone())),
        "code" => check(Subject::Code(Language::Python, fs::read_to_string(&job.input)?)),
        "path" => check(Subject::Write(job.input.clone())),
        "scan" => scan(&|bytes| chain.scan_text(bytes, Scope::Context)),
        "context" => scan(&|bytes| chain.scan_context("AGENTS.md", bytes)),
        "memory" => scan(&|bytes| chain.scan_memory("MEMORY.md", bytes)),
        "wrap" => scan(&|bytes| chain.scan_result("web_extract", bytes)),
        "skill" => job.time(
            || -> Result<_> {
                Ok(chain.scan_skill(&Bundle::of_folder(job.input.as_ref())?, "community", false)?)
            },
            |audit| json!(audit).to_string(),
        ),
        "write" => {
            let (path, change) = ("MEMORY.md".parse()?, Change::Replace(fs::read(&job.input)?));
            let write =
                Write { kind: Shelf::Memory, path, change, summary: None, is_staged: false };
            job.time(|| chain.write(&write), |written| json!(written).to_string())
        }
        other => Err(format!("there is no feature {other}").into()),
    }
}

fn answer(job: &Job, broker: &Broker, wardens: &Wardens, runtime: &Runtime) -> Result<Timed> {
    let (name, input) = (&job.profile, job.input.as_str());
    match job.feature.as_str() {
        "run" => job.time(
            || {
                let request = Request::new(name.clone(), Command::Script(input.into()));
                let mut output = Vec::new();
                let ran = runtime.block_on(broker.run(request, &mut output, tokio::io::sink()));
                ran.map(|_| output)
            },
            text,
        ),
        "read" => broker.scope(name)?.enter(|| {
            let show = |found: Option<Secret>| found.iter().map(|one| text(one.expose())).collect();
            job.time(|| get_secret(black_box(input)), show)
        }),
        "lease" => {
            let pool = broker.pool(name, &input.parse()?)?;
            job.time(|| pool.lease(), |lease| text(lease.value().expose()))
        }
        "set" => {
            let (variable, value) = job.pair()?;
            let set = || broker.set_secret(name, variable, &value.into(), false);
            job.time(set, |done| done.changed.concat())
        }
        "keys" => {
            let provider = input.parse()?;
            let list = || -> Result<Vec<_>> {
                let status = broker.pool_status(name, Some(&provider))?;
                Ok(status.pools.iter().flat_map(EntryRow::all).collect())
            };
            job.time(list, |rows| json!(rows).to_string())
        }
        "remove" => {
            let (provider, label) = job.pair()?;
            let provider = provider.parse()?;
            job.time(|| broker.remove_key(name, &provider, label, false), |removal| removal.id)
        }
        "import" => job.time(
            || broker.import_dotenv(name, input.as_ref(), ImportOptions::default()),
            |report| report.profile,
        ),
        "audit" => {
            let last = input.parse()?;
            job.time(|| broker.audit().read(Some(name), last), |log| json!(log.records).to_string())
        }
        "profiles" => job.time(|| broker.profile_names(), |names| format!("{names:?}")),
        "doctor" => job.time(
            || io::Result::Ok(doctor(broker.home().clone(), None)),
            |checks| json!(checks).to_string(),
        ),
        _ => guard(job, wardens),
    }
}

/// Answers until standard input ends. `program` is the `keyfold` that starts commands.
pub(crate) fn serve(home: &str, program: &str) -> Result<()> {
    let broker = Broker::open(Home::at(home))?.multiplexed().launching_with(program.as_ref());
    let wardens = Wardens::new(broker.clone());
    let runtime = Builder::new_current_thread().enable_all().build()?;
    for line in io::stdin().lines() {
        let (feature, profile, input, calls): (_, String, _, _) = serde_json::from_str(&line?)?;
        let job = Job { feature, profile: profile.parse()?, input, calls };
        let timed = serde_json::to_string(&answer(&job, &broker, &wardens, &runtime)?)?;
        writeln!(io::stdout(), "{timed}")?;
    }
    Ok(())
}
