//! With the `bindgen` feature, writes the two sides that `tests/headers.rs` compares.

#[cfg(feature = "bindgen")]
mod facts;
#[cfg(feature = "bindgen")]
mod headers;

fn main() {
    println!("cargo::rerun-if-changed=build");
    #[cfg(feature = "bindgen")]
    headers::generate();
}
