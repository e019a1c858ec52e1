//! Progress on standard error: text that is redrawn on a terminal, and a line now and then elsewhere.

use indicatif::{ProgressBar, ProgressStyle};
use std::io::{Write, stderr};
use std::time::{Duration, Instant};

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);
const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// Dropping it clears what it drew.
pub struct ProgressLine {
    bar: ProgressBar,
    last_line: Instant,
}

impl Default for ProgressLine {
    fn default() -> Self {
        let style = ProgressStyle::with_template("{spinner} [{elapsed_precise}] {msg}");
        let bar = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
        bar.enable_steady_tick(REDRAW_INTERVAL);
        Self { bar, last_line: Instant::now() }
    }
}

impl ProgressLine {
    pub fn is_live(&self) -> bool {
        !self.bar.is_hidden()
    }

    /// Replaces what is shown. Call it as often as you like.
    pub fn show(&mut self, text: &str) {
        if self.is_live() {
            self.bar.set_message(printable(text));
        } else if self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            self.say(text);
        }
    }

    /// A line that stays. A log that can no longer be written must not end the work.
    pub fn say(&self, line: &str) {
        self.bar.suspend(|| writeln!(stderr(), "{}", printable(line)).ok());
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Text from clients and files must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}
