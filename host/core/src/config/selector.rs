use std::{collections::BTreeMap, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    text::quoted,
    value::{InvalidValue, label},
};

/// Chooses workers by their requests' labels, as a Kubernetes label selector does. An empty one chooses all.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Selector {
    /// Labels that it must have.
    pub match_labels: BTreeMap<String, String>,
    /// Conditions that it must meet.
    pub match_expressions: Vec<Requirement>,
}

/// A condition on one label.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// What is asked of it.
    pub operator: Operator,
    /// For `In` and `NotIn`.
    #[serde(default)]
    pub values: Vec<String>,
}

/// What is asked of a label.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Operator {
    /// It has one of the values.
    In,
    /// It is absent, or has none of the values.
    NotIn,
    /// It is there.
    Exists,
    /// It is absent.
    DoesNotExist,
}

impl Requirement {
    /// The condition `key operator values`.
    pub fn new(key: impl Into<String>, operator: Operator, values: Vec<String>) -> Self {
        Self { key: key.into(), operator, values }
    }

    fn parse(term: &str) -> Option<Self> {
        let (key, operator, values) = if let Some((head, list)) = term.split_once('(') {
            let (key, word) = head.trim_end().rsplit_once(char::is_whitespace)?;
            let (_, operator) = [("in", Operator::In), ("notin", Operator::NotIn)]
                .into_iter()
                .find(|(name, _)| *name == word)?;
            (key, operator, list.strip_suffix(')')?.split(',').collect())
        } else if let Some((key, value)) = term.split_once("!=") {
            (key, Operator::NotIn, vec![value])
        } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
            (key, Operator::In, vec![value])
        } else {
            term.strip_prefix('!')
                .map_or((term, Operator::Exists, Vec::new()), |key| (key, Operator::DoesNotExist, Vec::new()))
        };
        let values: Vec<_> = values.into_iter().map(|value| value.trim().to_owned()).collect();
        (label::is_key(key.trim()) && values.iter().all(|value| label::is_value(value)))
            .then(|| Self::new(key.trim(), operator, values))
    }
}

impl Selector {
    /// Whether it chooses a worker with these labels.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds = |Requirement { key, operator, values }: &Requirement| match (operator, labels.get(key)) {
            (Operator::In, value) => value.is_some_and(|value| values.contains(value)),
            (Operator::NotIn, value) => value.is_none_or(|value| !values.contains(value)),
            (Operator::Exists, value) => value.is_some(),
            (Operator::DoesNotExist, value) => value.is_none(),
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let is_sound = |one: &Requirement| {
            one.values.is_empty() != matches!(one.operator, Operator::In | Operator::NotIn)
        };
        let problem =
            "selector.matchExpressions: give `values` with In and NotIn, and with no other operator";
        self.match_expressions.iter().all(is_sound).then_some(()).ok_or(problem)
    }
}

/// Reads the syntax of `kubectl get -l`, such as `team=ml,tier in (a, b),!spot`.
impl FromStr for Selector {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let mut is_in_list = false;
        let terms = text.split(|c| {
            is_in_list = (is_in_list || c == '(') && c != ')';
            c == ',' && !is_in_list
        });
        let read = |term: &str| {
            Requirement::parse(term.trim()).ok_or_else(|| {
                InvalidValue(format!("{} isn't a label selector: write KEY=VALUE, KEY!=VALUE, KEY in (A, B), KEY notin (A, B), KEY or !KEY", quoted(term)))
            })
        };
        let match_expressions =
            terms.filter(|_| !text.trim().is_empty()).map(read).collect::<Result<_, _>>()?;
        Ok(Self { match_expressions, ..Self::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::Selector;
    use crate::testing::yaml;

    #[test]
    fn it_reads_what_kubectl_does() {
        for (text, chosen) in [
            ("k=a", [true, false, false]),
            (" k == a ", [true, false, false]),
            ("k!=a", [false, true, true]),
            ("k in (a, b),k notin(b)", [true, false, false]),
            ("k", [true, true, false]),
            ("!k,other=a", [false, false, true]),
            ("k=", [false; 3]),
            ("", [true; 3]),
        ] {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(
                ["k: a", "k: b", "other: a"].map(|labels| selector.matches(&yaml(labels))),
                chosen,
                "{text}"
            );
        }
        for text in ["k=a,", "k in (a", "k is (a)", "=a", "k=a b", "k>1", "k in a"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    #[test]
    fn it_chooses_as_kubernetes_does() {
        for (rule, chosen) in [
            ("operator: In, values: [a]", [true, false, false]),
            ("operator: NotIn, values: [a]", [false, true, true]),
            ("operator: Exists", [true, true, false]),
            ("operator: DoesNotExist", [false, false, true]),
        ] {
            let selector: Selector = yaml(&format!("matchExpressions: [{{key: k, {rule}}}]"));
            assert_eq!(
                ["k: a", "k: b", "other: a"].map(|labels| selector.matches(&yaml(labels))),
                chosen,
                "{rule}"
            );
            assert_eq!(selector.check(), Ok(()));
        }
        assert!(yaml::<Selector>("matchExpressions: [{key: k, operator: In}]").check().is_err());
    }
}
