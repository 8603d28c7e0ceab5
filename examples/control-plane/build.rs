//! Generates the gRPC code with protox, so that no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    Ok(tonic_prost_build::compile_fds(protox::compile(["agent.proto"], ["proto"])?)?)
}
