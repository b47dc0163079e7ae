//! `POST /v1/check`.

use keyfold_broker::{
    Assessment,
    guard::{Language, Subject},
};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::{
    body::{Given, Json},
    gate::Caller,
    problem::Problem,
};

/// Exactly one of `command`, `argv`, `code`, `url`, `read` and `write`. Paths are the sandbox's.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"command": "git reset --hard"})))]
pub(crate) struct Check {
    /// Shell text.
    command: Option<String>,
    /// A program and its arguments.
    argv: Option<Vec<String>>,
    /// A script's source.
    code: Option<String>,
    /// Its language: `python` (the default), `javascript`, `ruby`, `perl`, `php`, `awk`, `sql` or `shell`.
    language: Option<String>,
    /// A URL that would be fetched.
    url: Option<String>,
    /// A path that a file tool would read.
    read: Option<String>,
    /// A path that a file tool would write.
    write: Option<String>,
    /// Count this session's grants too.
    session: Option<String>,
}

/// Judge a command, a script, a URL or a path, and run nothing
#[utoipa::path(post, path = "/v1/check", request_body = Check, responses((status = OK, description = "The verdict", body = Assessment)))]
pub(crate) async fn check(
    caller: Caller,
    Given(check, _held): Given<Check>,
) -> Result<Json<Assessment>, Problem> {
    let Check { command, argv, code, language, url, read, write, session } = check;
    super::check_session(session.as_deref())?;
    let code = code.map(|source| match language.as_deref().unwrap_or("python") {
        "shell" => Ok(Subject::Script(source)),
        name => {
            let unknown = || Problem::bad("`language` is none that can be judged");
            Ok(Subject::Code(Language::of_name(name).ok_or_else(unknown)?, source))
        }
    });
    let given = [
        command.map(Subject::Script),
        argv.map(Subject::Argv),
        code.transpose()?,
        read.map(Subject::Read),
        write.map(Subject::Write),
    ];
    let mut given = given.into_iter().flatten().map(Ok).chain(url.map(Err));
    let (Some(subject), None) = (given.next(), given.next()) else {
        return Err(Problem::bad(
            "give exactly one of `command`, `argv`, `code`, `url`, `read` and `write`",
        ));
    };
    let judge = move |caller: &Caller| {
        let (access, view) = caller.tenant();
        let chain = access.chain(view, session.as_deref())?;
        subject.map_or_else(|url| chain.check_url(&url), |subject| chain.check(&subject))
    };
    caller.blocking(judge).await.map(Json)
}
