//! Many tenants in one process: `cargo run --example tenants`.

use std::error::Error;

use keyfold_broker::{Broker, Command, Home, ProfileName, Request, get_secret, spawn};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[tokio::main]
async fn main() -> Result<()> {
    // The checkout is a home: it has the demo profiles.
    let broker = Broker::open(Home::at(env!("CARGO_MANIFEST_DIR")))?.multiplexed();

    let mut tenants = Vec::new();
    for name in broker.home().profiles()? {
        let scope = broker.scope(&name)?;
        tenants.push(spawn(scope.run(serve(broker.clone(), name))));
    }
    for tenant in tenants {
        print!("{}", tenant.await??);
    }

    // Outside a scope there is nobody to read for, so this fails rather than guess.
    let error = get_secret("OPENAI_API_KEY").err().ok_or("a read with no scope must fail")?;
    println!("no scope: {error}");
    Ok(())
}

async fn serve(broker: Broker, name: ProfileName) -> Result<String> {
    // Code deep inside asks by name and never learns which tenant it serves. `spawn` carries the
    // scope along.
    let has_github = spawn(async { get_secret("GITHUB_TOKEN") }).await??.is_some();

    let request = Request::new(name.clone(), Command::Script("echo $OPENAI_API_KEY".into()));
    let mut output = Vec::new();
    broker.run(request, &mut output, tokio::io::sink()).await?;
    Ok(format!(
        "{name}: GitHub token: {has_github}; its command printed {}",
        String::from_utf8(output)?
    ))
}
