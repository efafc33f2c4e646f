//! Progress bars. They appear only on a terminal, and only once the work has taken a while.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use simpler::{Args, CallConfig, CallableHandle, Outcome, Worker};

const PATIENCE: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);

/// Does `work` under a bar, which is a spinner until `work` gives it a length.
pub(super) fn show<T>(message: &'static str, work: impl FnOnce(&ProgressBar) -> T) -> T {
    let bar = &ProgressBar::hidden().with_message(message);
    if !io::stderr().is_terminal() {
        return work(bar);
    }
    thread::scope(|scope| {
        let (working, done) = mpsc::channel::<()>();
        // Without the thread there is no bar, and the work goes on.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            let mut pause = PATIENCE;
            while done.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                if std::mem::replace(&mut pause, TICK) == PATIENCE {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                }
                bar.set_style(style(bar.length().is_some()));
                bar.tick();
            }
            bar.finish_and_clear();
        });
        let result = work(bar);
        drop(working);
        result
    })
}

fn style(has_length: bool) -> ProgressStyle {
    let template = match has_length {
        true => "{spinner} {msg} {wide_bar} {human_pos}/{human_len}",
        false => "{spinner} {msg} {elapsed}",
    };
    ProgressStyle::with_template(template).expect("the templates are well formed")
}

/// [`Worker::run`], with a bar of finished against submitted tasks.
pub(super) fn run(
    worker: &Worker,
    callable: &CallableHandle,
    args: Args<'_>,
    config: &CallConfig,
) -> simpler::Result<Outcome> {
    if !io::stderr().is_terminal() {
        return worker.run(callable, args, config);
    }
    let mut run = worker.submit(callable, args, config)?;
    show("running tasks", |bar| {
        while !run.wait_timeout(TICK) {
            bar.set_length(run.progress().submitted);
            bar.set_position(run.progress().finished);
        }
    });
    show("collecting results", |_| run.wait())
}
