fn main() -> std::process::ExitCode {
    enzyme_wrappers::linker_main()
}
