fn main() -> std::process::ExitCode {
    ws_sidecar::cli::sidecar::main()
}
