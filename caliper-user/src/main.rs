fn main() -> std::process::ExitCode {
    caliper::cli::main()
}
