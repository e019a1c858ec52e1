fn main() -> std::process::ExitCode {
    dissent::main(dissent::BUILTINS)
}
