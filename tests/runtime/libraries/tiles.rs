//! The stream of tile events, from a kernel that needs no PTO library.

use super::{callable, expected, run, setups, shared};
use crate::assert_says;

#[test]
fn tile_instructions_are_done_and_a_flag_that_is_never_set_is_an_error() {
    const NEVER_SET: &str =
        "deadlock: it calls wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID3), but that flag is never set";
    let library = shared("tiles.c", "-O2");
    for worker in setups() {
        let run = |fault: i64| run(&worker, callable(&library, "doubled", &library), fault);
        for (fault, message) in [(1, NEVER_SET), (2, NEVER_SET), (3, "a flag the id 8")] {
            assert_says(&run(fault).unwrap_err(), &["kernel \"first\"", message]);
        }
        assert_eq!(run(0).unwrap().0, expected(|_, x| 2.0 * x));
    }
}
