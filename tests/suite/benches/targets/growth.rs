//! How the cost of a render grows with the items of its request, up to the most that it may have.

use serde_json::{Value, json};

use crate::{Row, Target::*, support::*, timing::*};

/// The request's `field` with this many items.
pub fn items(field: &str, count: usize) -> Value {
    let names = (0..count).map(|number| format!("n{number:05}"));
    match field {
        "volumes" => names.map(|name| json!({"mountPath": format!("/{name}"), "name": name})).collect(),
        _ => names.map(|name| (name, json!("value"))).collect(),
    }
}

pub async fn measure() -> Vec<Row> {
    let sidecar = json!({"containers": [{"name": "db", "image": "postgres"}]});
    let trusted = merged(stock("sidecar", "default", sidecar), json!({"spec": {"trusted": true}}));
    let proxy = stock("proxy-ca", "default", json!({"httpProxy": "http://proxy:3128"}));
    let (renderer, mut rows) = (renderer(json!({}), &[trusted, proxy]).await, Vec::new());
    let plain = crate::support::renderer(json!({}), &[]).await;
    for (name, renderer) in [("", &plain), (", with plugins", &renderer)] {
        for (field, most) in [("volumes", 1000), ("env", 5000), ("labels", 2000)] {
            let specs = [most / 10, most].map(|count| request(json!({field: items(field, count)})));
            let [mut few, mut many] = [Vec::new(), Vec::new()];
            for _ in 0..100 {
                few.push(timed(async { renderer.render(&specs[0]).await.unwrap() }).await);
                many.push(timed(async { renderer.render(&specs[1]).await.unwrap() }).await);
            }
            let (figure, detail) = times_faster(&mut few, &mut many);
            rows.push(Row::new(&format!("ten times the {field}{name}"), figure, AtMost(12.0), detail));
        }
    }
    rows
}
