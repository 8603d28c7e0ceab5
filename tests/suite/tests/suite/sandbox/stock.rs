//! The stock plugins' settings, as the host loads them.

use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn wrong_settings_and_names_are_errors_at_load() {
    for (name, settings, message) in [
        ("pach", json!({}), "did you mean `patch`?"),
        ("patch", json!({"pods": {}}), "`pods`"),
        ("patch", json!({"pod": {"spec": {"containers": [{"image": "a"}]}}}), "needs a `name`"),
        ("patch", json!({"pod": {"spec": {"hostnme": "a"}}}), "did you mean `hostname`?"),
        ("registry-mirror", json!({"mirrors": {"docker.io": "https://m.example"}}), "with no scheme"),
        ("spot-fallback", json!({"weight": 0}), "`weight`"),
        ("exit-codes", json!({"rules": [{"codes": [0], "reason": "Fine"}]}), "other than 0"),
    ] {
        let error = load_error(configuration(json!({}), &[stock(name, "default", settings)])).await;
        assert_has(error, &["hodei.yaml:", &format!("plugin default/{name}"), message]);
    }
}
