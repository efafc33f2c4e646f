//! Progress bars. They appear only on a terminal, and only once the work has taken a while.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::output::{Output, tell};
use crate::meter::Meter;
use crate::observer::Observer;

const PATIENCE: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);

impl Observer for Output<'_> {
    fn remark(&mut self, kind: &str, message: &dyn Display) {
        match kind {
            "warning" => self.warn(message),
            _ if self.owns_process() => tell(kind, message),
            _ => self.note(message),
        }
    }

    fn shows_progress(&self) -> bool {
        self.owns_process() && io::stderr().is_terminal()
    }

    fn watch(&self, stage: &'static str, work: &mut dyn FnMut(&Meter)) {
        let meter = &Meter::default();
        if !self.shows_progress() {
            return work(meter);
        }
        thread::scope(|scope| {
            let (_working, done) = mpsc::channel();
            // Without the thread there is no bar, and the work goes on.
            _ = thread::Builder::new().spawn_scoped(scope, move || draw(stage, meter, &done));
            work(meter);
        });
    }
}

/// Draws a spinner, or a bar once the meter has a total, until `done` is disconnected.
fn draw(stage: &'static str, meter: &Meter, done: &Receiver<()>) {
    let bar = ProgressBar::hidden().with_message(stage);
    let mut pause = PATIENCE;
    while done.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        if std::mem::replace(&mut pause, TICK) == PATIENCE {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        let total = meter.total.load(Relaxed);
        let template = match total {
            0 => "{spinner} {msg} {elapsed}",
            _ => "{spinner} {msg} {wide_bar} {human_pos}/{human_len}",
        };
        bar.set_style(ProgressStyle::with_template(template).expect("both are well formed"));
        bar.set_length(total);
        bar.set_position(meter.done.load(Relaxed));
        bar.tick();
    }
    bar.finish_and_clear();
}
