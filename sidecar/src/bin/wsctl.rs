fn main() -> std::process::ExitCode {
    ws_sidecar::cli::wsctl::main()
}
