fn main() -> std::process::ExitCode {
    enzyme_wrappers::rustc_main()
}
