//! Finds the first place where a result is not as expected.

use serde_json::Value;

pub(super) struct Difference {
    /// The keys and indices that lead there, the innermost first.
    path: Vec<String>,
    shown: String,
    expected: String,
}

impl Difference {
    pub(super) fn new(shown: impl ToString, expected: impl ToString) -> Self {
        Self { path: Vec::new(), shown: shown.to_string(), expected: expected.to_string() }
    }

    pub(super) fn under(mut self, key: impl ToString) -> Self {
        self.path.push(key.to_string());
        self
    }

    /// The method and the field, which are the same from one sighting to the next.
    pub(super) fn subject(&self, method: &str) -> String {
        let field = self.path.iter().find(|key| !key.starts_with(|c: char| c.is_ascii_digit()));
        field.map_or(method.into(), |field| format!("{method}, in {field}"))
    }

    /// What is shown, and what is expected.
    pub(super) fn describe(&self) -> [String; 2] {
        let path: String = self.path.iter().rev().map(|key| format!("/{key}")).collect();
        let place = if path.is_empty() { path } else { format!("{path}: ") };
        [&self.shown, &self.expected].map(|value| format!("{place}{value:.600}"))
    }
}

/// An object may have more keys than expected, and a missing key is null. Hex may be in either case.
pub(super) fn difference(shown: &Value, expected: &Value) -> Option<Difference> {
    match (shown, expected) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .find_map(|(key, expected)| Some(difference(&shown[key], expected)?.under(key))),
        (Value::Array(shown), Value::Array(expected)) if shown.len() != expected.len() => {
            let [shown, expected] = [shown, expected].map(|it| format!("{} items", it.len()));
            Some(Difference::new(shown, expected))
        }
        (Value::Array(shown), Value::Array(expected)) => {
            let mut pairs = shown.iter().zip(expected).enumerate();
            pairs.find_map(|(at, (shown, expected))| Some(difference(shown, expected)?.under(at)))
        }
        (Value::String(shown), Value::String(expected)) if shown.eq_ignore_ascii_case(expected) => {
            None
        }
        _ => (shown != expected).then(|| Difference::new(shown, expected)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_innermost_field_names_a_difference_and_further_fields_make_none() {
        let expected = json!([{ "to": null, "logs": [{ "topics": ["0xab", "0xcd"] }] }]);
        let shown = |topics: Value| json!([{ "type": "0x2", "logs": [{ "topics": topics }] }]);
        assert!(difference(&shown(json!(["0xAB", "0xcd"])), &expected).is_none());
        let found = difference(&shown(json!(["0xab", "0xce"])), &expected).unwrap();
        assert_eq!(found.subject("eth_any"), "eth_any, in topics");
        assert_eq!(found.describe()[0], "/0/logs/0/topics/1: \"0xce\"");
        for wrong in [shown(json!(["0xab"])), Value::Null, json!([{ "to": "0x01" }]), json!([])] {
            assert!(difference(&wrong, &expected).is_some(), "{wrong}");
        }
    }
}
