//! Times the library on small inputs, and prints nanoseconds a call as JSON. `benches/run` starts
//! it beside the peers: `in_process HOME PROFILE TEXT_FILE|--lease`,
//! `in_process COMMANDS_JSON` for the guard, `in_process --texts|--skill FOLDER` for the scans, or
//! `in_process --interfaces HOME KEYFOLD` for [`interfaces`].

mod interfaces;

use std::{error::Error, hint::black_box, time::Instant};

use keyfold_broker::{
    Broker, Home, get_secret,
    guard::{
        Context, Subject,
        skill::{Auditor, Bundle, Trust},
        threat::{self, Scope},
    },
};

const MESSAGES: usize = 20_000;
const MESSAGE_BYTES: usize = 200;

/// The median, over 9 rounds of `calls` calls, of the time for one.
fn nanoseconds(calls: usize, mut call: impl FnMut(usize)) -> f64 {
    let mut rounds: [f64; 9] = std::array::from_fn(|_| {
        let start = Instant::now();
        (0..calls).for_each(&mut call);
        start.elapsed().as_nanos() as f64 / calls as f64
    });
    rounds.sort_by(f64::total_cmp);
    rounds[4]
}

/// Prints the time of each command in a JSON array of them, with links followed as `run` does.
fn judge(file: &str) -> Result<(), Box<dyn Error>> {
    let mut context = Context::new("/home/nobody", &std::env::current_dir()?.to_string_lossy());
    context.is_here = true;
    let commands: Vec<String> = serde_json::from_slice(&std::fs::read(file)?)?;
    let time = |command| {
        let subject = Subject::Script(command);
        nanoseconds(1, |_| drop(black_box(context.judge(&subject))))
    };
    println!("{:?}", commands.into_iter().map(time).collect::<Vec<_>>());
    Ok(())
}

/// Prints the time to scan each file of a folder, or to read and audit it as a skill.
fn scan(how: &str, folder: &str) -> Result<(), Box<dyn Error>> {
    let (redactor, context) = (&Default::default(), &Context::new("/home/user", "/work"));
    if how == "--skill" {
        let audit = |bundle| Auditor { redactor, context }.audit(&bundle, Trust::Community, false);
        Bundle::of_folder(folder.as_ref())?;
        let skill =
            nanoseconds(1, |_| drop(black_box(Bundle::of_folder(folder.as_ref()).map(audit))));
        println!("{}", serde_json::json!({"skill": skill}));
        return Ok(());
    }
    let texts = std::fs::read_dir(folder)?.map(|entry| std::fs::read(entry?.path()));
    let texts: Vec<_> = texts.collect::<Result<_, _>>()?;
    let time = |scope| {
        nanoseconds(1, |_| {
            texts.iter().for_each(|text| drop(black_box(threat::scan(text, scope, redactor))))
        })
    };
    println!(
        "{}",
        serde_json::json!({"context": time(Scope::Context), "strict": time(Scope::Strict)})
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match &args[..] {
        [commands] => return judge(commands),
        [how, folder] => return scan(how, folder),
        [how, home, program] if how == "--interfaces" => return interfaces::serve(home, program),
        _ => {}
    }
    let [home, profile, text] = &args[..] else {
        return Err("this is one part of the benchmark: start it with benches/run".into());
    };
    let (broker, name) = (Broker::open(Home::at(home))?.multiplexed(), profile.parse()?);
    if text == "--lease" {
        let pool = broker.pool(&name, &"openrouter".parse()?)?;
        pool.lease()?;
        let lease = nanoseconds(1_000_000, |_| drop(black_box(pool.lease())));
        println!("{}", serde_json::json!({"lease": lease}));
        return Ok(());
    }
    let (redactor, text) = (broker.profile(&name)?.redactor(), std::fs::read(text)?);
    let message = |n: usize| &text[n * (text.len() / MESSAGES)..][..MESSAGE_BYTES];

    let whole = nanoseconds(MESSAGES, |n| drop(black_box(redactor.redact(message(n)))));
    let (mut stream, mut out) = (redactor.stream(), Vec::new());
    let fed = nanoseconds(MESSAGES, |n| {
        out.clear();
        stream.feed(message(n), black_box(&mut out));
    });
    let scope = broker.scope(&name)?;
    scope.enter(|| get_secret("SERVICE_7_TOKEN"))?.ok_or("the profile lacks SERVICE_7_TOKEN")?;
    let read = scope.enter(|| {
        nanoseconds(1_000_000, |_| drop(black_box(get_secret(black_box("SERVICE_7_TOKEN")))))
    });
    println!("{}", serde_json::json!({"message": whole, "feed": fed, "get_secret": read}));
    Ok(())
}
