//! Builds the `keyfold` command for the wheel. A script that started Python would make each hook ten
//! times slower, and could not start a sandbox.
#![expect(clippy::disallowed_methods, reason = "a build script is set up by its environment")]

use std::{env, error::Error, fs, path::PathBuf, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=KEYFOLD_BINARY");
    if env::var_os("CARGO_FEATURE_COMMAND").is_none() {
        return Ok(());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let binary = match env::var_os("KEYFOLD_BINARY") {
        Some(built) => built.into(),
        None => build(out.join("target"))?,
    };
    println!("cargo::rerun-if-changed={}", binary.display());
    fs::copy(binary, out.join("keyfold"))?;
    Ok(())
}

/// The build that runs this script holds the lock on its own folder, so this one has another.
fn build(folder: PathBuf) -> Result<PathBuf, Box<dyn Error>> {
    for source in ["../../src", "../../crates", "../../Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--locked", "--package", "keyfold", "--target", &target, "--target-dir"]);
    cargo.arg(&folder).args((profile == "release").then_some("--release"));
    if !cargo.status()?.success() {
        return Err("the keyfold command did not build".into());
    }
    Ok(folder.join(target).join(profile).join("keyfold"))
}
