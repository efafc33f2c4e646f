//! The checked-in C++ header against the crate.

#[test]
fn the_header_is_up_to_date() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../include/simpler/abi.h");
    assert_eq!(
        std::fs::read_to_string(path).unwrap(),
        simpler_abi::c_header::text().to_string(),
        "run the command in its second line"
    );
}
