//! Takes the place of the `protobuf-src` crate, which compiles `protoc` with CMake and a C++
//! compiler. With a prebuilt one, `cargo install` needs only Rust and a C compiler.

use std::path::PathBuf;

/// The `protoc` that the `pulsar` crate's build script runs.
pub fn protoc() -> PathBuf {
    protoc_bin_vendored::protoc_bin_path().unwrap_or_else(|_| PathBuf::from("protoc"))
}
