fn main() -> std::process::ExitCode {
    queuewatch::cli::main()
}
