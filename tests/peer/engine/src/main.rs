//! `peer-engine POLICY COUNT`: times calls of a policy on the pod on standard input, each in a new instance.

use std::{error::Error, time::Instant};

use serde_json::{Value, json};
use wapc::WapcHost;
use wasmtime_provider::WasmtimeEngineProviderBuilder;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, policy, count] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: peer-engine POLICY COUNT".into());
    };
    let pod: Value = serde_json::from_reader(std::io::stdin())?;
    let prepared = WasmtimeEngineProviderBuilder::new().module_bytes(&std::fs::read(policy)?).build_pre()?;
    // Printing the request and parsing the reply are left out, in the peer's favour.
    let request =
        json!({"settings": {"team": "platform"}, "request": {"operation": "CREATE", "object": pod}})
            .to_string();
    let (mut times, mut reply) = (Vec::new(), Vec::new());
    for _ in 0..count.parse()? {
        let began = Instant::now();
        reply =
            WapcHost::new(Box::new(prepared.rehydrate(None)?), None)?.call("validate", request.as_bytes())?;
        times.push(began.elapsed());
    }
    println!(
        "{}",
        json!({"times": times, "pod": serde_json::from_slice::<Value>(&reply)?["mutated_object"]})
    );
    Ok(())
}
