//! Prints `include/simpler/abi.h`.

fn main() {
    print!("{}", simpler_abi::c_header::text());
}
