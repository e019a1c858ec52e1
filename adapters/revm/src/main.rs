//! The revm adapter as a program of its own.

fn main() -> std::io::Result<()> {
    dissent_adapter::serve(dissent_adapter_revm::VERSION, dissent_adapter_revm::client)
}
