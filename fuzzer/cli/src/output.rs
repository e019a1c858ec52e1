//! How a command prints its result, and how it came out.

use dissent_engine::interrupt::{self, Signal};
use dissent_util::printable;
use std::io::{ErrorKind, Write};

/// How a command that ran to its end came out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Conclusion {
    Agreed = 0,
    Differed = 1,
}

/// A reader that has stopped reading, as `head` does, is no error.
pub(crate) fn print_whole(content: &[u8]) -> anyhow::Result<()> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(content).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write to standard output: {error}; send it somewhere else")
        }
        _ => Ok(()),
    }
}

/// Prints a command's result.
pub(crate) fn print(text: impl AsRef<str>) -> anyhow::Result<()> {
    print_whole((printable(text.as_ref()) + "\n").as_bytes())
}

/// Does work that a signal may cut short before there is anything to show. `empty` is the command's
/// JSON for that case, if JSON is wanted.
pub(crate) fn unless_interrupted<T: Send + 'static>(
    empty: Option<serde_json::Value>,
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let done = interrupt::unless_caught(work);
    if let Some(mut report) = empty.filter(|_| done.as_ref().is_err_and(|it| it.is::<Signal>())) {
        report["interrupted"] = true.into();
        print(report.to_string())?;
    }
    done
}
