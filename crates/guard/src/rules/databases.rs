//! Statements that a database client would run.

use super::catalogue::*;
use crate::{
    args::among,
    shell::{Call, Walk},
};

const SQL_CLIENTS: &str = "psql pgcli mysql mariadb mycli sqlite3 sqlite litecli duckdb sqlcmd sqlplus cqlsh \
    clickhouse clickhouse-client cockroach snowsql bq trino usql turso influx";
const DROPPED: &str = "DATABASE SCHEMA TABLE COLUMN KEYSPACE OWNED TABLESPACE USER ROLE VIEW MATERIALIZED PARTITION MEASUREMENT";

pub(super) fn judge(walk: &mut Walk<'_>, call: Call<'_>) {
    // A statement may be joined to its flag: `-eDROP...`, `--command=DROP...`.
    let texts = || {
        let values = call.args.iter().map(|arg| match arg.strip_prefix("--") {
            Some(long) => long.split_once('=').map_or("", |(_, value)| value),
            None => arg.get(if arg.starts_with('-') { 2 } else { 0 }..).unwrap_or_default(),
        });
        values.chain([call.input])
    };
    match call.name {
        "sqlite3" | "duckdb"
            if call.args.first().is_some_and(|first| first == ":memory:")
                && !texts().any(|text| text.contains('.')) => {}
        "rails" if call.args.first().is_some_and(|first| first == "runner") => {
            texts().skip(1).for_each(|text| walk.code(crate::Language::Ruby, text, ""))
        }
        name if among(name, SQL_CLIENTS) => {
            texts().for_each(|text| sql(walk, text));
            let files = call.args.windows(2).filter(|pair| among(&pair[0], "-f --file -i"));
            for text in files.map(|pair| walk.content(&pair[1], call.input)).collect::<Vec<_>>() {
                sql(walk, &text);
            }
            let lines = texts().flat_map(str::lines).map(str::trim_start);
            for script in lines.filter_map(|line| {
                ["\\!", ".shell ", ".system "].iter().find_map(|escape| line.strip_prefix(escape))
            }) {
                walk.subshell(|walk| walk.script(script, ""));
            }
            let changes = texts().any(|text| {
                ["UPDATE ", "DELETE ", "INSERT "]
                    .iter()
                    .any(|verb| text.to_uppercase().contains(verb))
            });
            call.args
                .iter()
                .filter(|arg| changes && arg.ends_with(".db"))
                .for_each(|file| walk.write(file));
        }
        "redis-cli" | "valkey-cli" | "keydb-cli" => {
            let words = call.args.iter().map(|arg| &**arg).chain(call.input.split_whitespace());
            for word in words
                .map(str::to_uppercase)
                .take_while(|word| !among(word, "GET SET KEYS HELP INFO COMMAND"))
            {
                walk.flag_if(among(&word, "FLUSHALL FLUSHDB"), &SQL_TRUNCATE);
                walk.flag_if(
                    among(&word, "DEL UNLINK")
                        && call.args.iter().any(|arg| arg.contains(crate::marks::MANY)),
                    &SQL_ALL_ROWS,
                );
                walk.flag_if(word == "SHUTDOWN", &CONTAINER_STOP);
            }
        }
        "mongo" | "mongosh" => {
            texts().for_each(|text| walk.code(crate::Language::JavaScript, text, ""))
        }
        _ => {}
    }
}

/// Judges SQL by its keywords. What is in a string, a quoted name or a comment is none.
pub(crate) fn sql(walk: &mut Walk<'_>, text: &str) {
    let (mut bare, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(c) = rest.chars().next() {
        let (skip, end) = match c {
            '\'' | '"' | '`' => (1, &rest[..1]),
            '-' if rest.starts_with("--") => (2, "\n"),
            '/' if rest.starts_with("/*") && !rest.starts_with("/*!") => (2, "*/"),
            _ => {
                bare.push(c.to_ascii_uppercase());
                rest = &rest[c.len_utf8()..];
                continue;
            }
        };
        bare.push_str(if skip == 1 { " _ " } else { " " });
        rest = rest[skip..].split_once(end).map_or("", |(_, after)| after);
    }
    for statement in bare.split(';') {
        let words: Vec<_> = statement
            .split(|c: char| c.is_whitespace() || "(),=".contains(c))
            .filter(|word| !word.is_empty())
            .collect();
        let pair =
            |first, second| words.windows(2).any(|pair| pair[0] == first && among(pair[1], second));
        let Some(verb) = words
            .first()
            .filter(|verb| words.len() > 1 && (**verb != "EXPLAIN" || words.contains(&"ANALYZE")))
        else {
            continue;
        };
        walk.note(verb);
        let condition = words.iter().position(|word| *word == "WHERE").map(|at| &words[at + 1..]);
        let every_row = matches!(condition, None | Some(["TRUE" | "1"] | ["1", "1"]))
            && !words.contains(&"LIMIT");
        let defines = among(verb, "CREATE GRANT REVOKE INSERT MERGE");
        walk.flag_if(pair("DROP", DROPPED) && !defines, &SQL_DROP);
        walk.flag_if(*verb == "TRUNCATE" || pair("TRUNCATE", "TABLE"), &SQL_TRUNCATE);
        walk.flag_if(
            every_row
                && !defines
                && (pair("DELETE", "FROM") || (*verb == "UPDATE" && words.contains(&"SET"))),
            &SQL_ALL_ROWS,
        );
    }
}
