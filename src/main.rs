//! The `keyfold` binary.

fn main() -> std::process::ExitCode {
    keyfold_cli::main()
}
