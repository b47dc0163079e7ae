//! `keyfold mcp`: one profile's commands and guards, for any MCP client. No tool returns a value.

use std::{
    collections::VecDeque,
    io,
    path::PathBuf,
    pin::Pin,
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use keyfold_broker::{
    Attach, Broker, BrokerError, Command, Exit, ProfileName, Reach, Request, Warden, Wardens,
    guard::Subject, spawn_blocking, widen_pipe,
};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
        ToolAnnotations,
    },
    schemars::{self, JsonSchema},
    service::{RequestContext, ServerInitializeError},
};
use rustix::stdio;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::io::{AsyncWrite, BufReader};

use crate::{context::Context, error::CliError};

const TIMEOUT: Duration = Duration::from_secs(600);
/// How much of a stream's start a model gets, and as much of its end.
const KEPT: usize = 128 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Run {
    /// Shell text. Refer to a secret by its name, as in $API_KEY.
    command: String,
    /// What it reads.
    #[serde(default)]
    stdin: String,
    /// The folder that it starts in, unless it runs in a sandbox.
    cwd: Option<PathBuf>,
    /// Seconds until it is ended. The default is 600.
    timeout_s: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Check {
    /// Shell text. Give this or one of the others.
    command: Option<String>,
    /// A path that would be read.
    read: Option<String>,
    /// A path that would be written.
    write: Option<String>,
    /// A URL that would be fetched.
    url: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Redact {
    /// Text that may hold secrets.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Clone)]
struct Server {
    broker: Broker,
    wardens: Arc<Wardens>,
    profile: ProfileName,
    session: Option<String>,
}

pub(crate) fn mcp(context: &Context, session: Option<String>) -> Result<(), CliError> {
    let broker = context.broker()?.called_by("mcp");
    let profile = context.profile(&broker)?;
    broker.outline(&profile)?;
    let server = Server { wardens: Wardens::new(broker.clone()).into(), broker, profile, session };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(CliError::Runtime)?;
    // Each read is a trip to another thread, so a long message is to take few.
    [stdio::stdin(), stdio::stdout()].into_iter().for_each(widen_pipe);
    let streams = (BufReader::with_capacity(1 << 20, tokio::io::stdin()), tokio::io::stdout());
    let served = runtime.block_on(async {
        match server.serve(streams).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|_| CliError::Mcp),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(_) => Err(CliError::Mcp),
        }
    });
    // A read of standard input may never return.
    runtime.shutdown_background();
    served
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("keyfold", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                "Runs commands with secrets that you never see. [REDACTED:NAME] in output stands \
                 for the value of $NAME; never write such a mask to a file.",
            )
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        fn tool<T: JsonSchema + 'static>(name: &'static str, about: &'static str) -> Tool {
            let hints = ToolAnnotations::new().read_only(name != "run").open_world(name == "run");
            Tool::new(name, about, serde_json::Map::new()).with_input_schema::<T>().annotate(hints)
        }
        Ok(ListToolsResult::with_all_items(vec![
            tool::<Run>(
                "run",
                "Run a shell command with the profile's secrets in its environment. A dangerous one is refused. Secrets are masked in its output.",
            ),
            tool::<Nothing>(
                "list_secrets",
                "List the names of the variables that commands get, without their values.",
            ),
            tool::<Check>(
                "check",
                "Say whether a command, a path or a URL is allowed, needs an approval or is denied. Nothing is run.",
            ),
            tool::<Redact>("redact", "Mask the secrets in a text."),
        ]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let input = Value::Object(call.arguments.unwrap_or_default());
        let result = match &*call.name {
            "run" => tokio::select! {
                ran = self.run(input) => ran,
                () = context.ct.cancelled() => Err(CliError::Cancelled),
            },
            "list_secrets" => self.with_warden(input, Self::list).await,
            "check" => self.with_warden(input, Self::check).await,
            "redact" => self.with_warden(input, Self::redact).await,
            _ => return Err(ErrorData::invalid_params("there is no such tool", None)),
        };
        let failed = |error: CliError| {
            let mut text = error.to_string();
            // A refusal's hint is for the person, and tells how to lift it.
            if let Some(at) = text
                .find("\nhint:")
                .filter(|_| matches!(error, CliError::Broker(BrokerError::Refused(_))))
            {
                text.replace_range(at.., "\nhint: leave it to the user to run or to grant");
            }
            CallToolResult::error(vec![ContentBlock::text(text)])
        };
        Ok(result.unwrap_or_else(failed).into())
    }
}

impl Server {
    async fn run(&self, input: Value) -> Result<CallToolResult, CliError> {
        let Run { command, stdin, cwd, timeout_s } = arguments(input)?;
        if cwd.as_ref().is_some_and(|folder| !folder.is_dir()) {
            return Err(CliError::Arguments("cwd is no folder".into()));
        }
        let mut request = Request::new(self.profile.clone(), Command::Script(command.into()));
        let timeout = timeout_s.map_or(Some(TIMEOUT), |own| Duration::try_from_secs_f64(own).ok());
        let timeout = timeout.filter(|timeout| !timeout.is_zero());
        request.timeout =
            Some(timeout.ok_or(CliError::Arguments("timeout_s must be above zero".into()))?);
        (request.attach, request.folder) = (Attach::Piped(stdin.into()), cwd);
        (request.session, request.keeps_values) = (self.session.clone(), true);
        let (mut stdout, mut stderr) = (Ends::default(), Ends::default());
        let outcome = self.broker.run(request, &mut stdout, &mut stderr).await?;
        let code = outcome.exit.code();
        let mut notes = outcome.warnings;
        notes.extend((outcome.exit == Exit::TimedOut).then(|| "it timed out".into()));
        notes.extend(outcome.stopped.map(|stop| stop.reason.into()));
        notes.extend(outcome.notes.into_iter().filter(|_| code != 0));
        let ran = json!({"exit_code": code, "stdout": stdout.text(), "stderr": stderr.text(), "notes": notes});
        Ok(if code == 0 {
            CallToolResult::structured(ran)
        } else {
            CallToolResult::structured_error(ran)
        })
    }

    async fn with_warden<T: DeserializeOwned + Send + 'static>(
        &self,
        input: Value,
        work: fn(&Self, &Warden, T) -> Result<CallToolResult, CliError>,
    ) -> Result<CallToolResult, CliError> {
        let (own, input) = (self.clone(), arguments(input)?);
        let work =
            move || work(&own, &*own.wardens.get(Some(&own.profile), Reach::Profile)?, input);
        spawn_blocking(work).await.map_err(|_| CliError::Mcp)?
    }

    fn list(&self, warden: &Warden, _: Nothing) -> Result<CallToolResult, CliError> {
        let names = warden.profile().ok_or(BrokerError::NoProfile)?.names();
        Ok(CallToolResult::structured(json!({"names": names})))
    }

    fn check(&self, warden: &Warden, asked: Check) -> Result<CallToolResult, CliError> {
        let chain = warden.chain(self.session.as_deref(), None);
        let assessment = match (asked.command, asked.read, asked.write, asked.url) {
            (Some(command), None, None, None) => chain.check(&Subject::Script(command)),
            (None, Some(path), None, None) => chain.check(&Subject::Read(path)),
            (None, None, Some(path), None) => chain.check(&Subject::Write(path)),
            (None, None, None, Some(url)) => chain.check_url(&url),
            _ => {
                return Err(CliError::Arguments("give one of command, read, write and url".into()));
            }
        };
        Ok(CallToolResult::structured(json!(assessment?)))
    }

    fn redact(&self, warden: &Warden, Redact { text }: Redact) -> Result<CallToolResult, CliError> {
        Ok(CallToolResult::success(vec![ContentBlock::text(warden.redactor().redact_str(&text))]))
    }
}

fn arguments<T: DeserializeOwned>(input: Value) -> Result<T, CliError> {
    // An error of type quotes the value.
    let why = |error: serde_json::Error| match error.to_string() {
        text if text.starts_with("invalid") => {
            format!("expected {}", text.rsplit("expected ").next().unwrap_or_default())
        }
        text => text,
    };
    serde_json::from_value(input).map_err(|error| CliError::Arguments(why(error)))
}

/// The start and the end of a stream.
#[derive(Default)]
struct Ends {
    start: Vec<u8>,
    end: VecDeque<u8>,
    left_out: usize,
}

impl Ends {
    fn text(mut self) -> String {
        if self.left_out > 0 {
            self.start.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        self.start.extend(self.end);
        String::from_utf8_lossy(&self.start).into()
    }
}

impl AsyncWrite for Ends {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut task::Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let (start, end) = bytes.split_at(bytes.len().min(KEPT - self.start.len()));
        self.start.extend(start);
        self.end.extend(end);
        let over = self.end.len().saturating_sub(KEPT);
        self.end.drain(..over);
        self.left_out += over;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
