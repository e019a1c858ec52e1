//! A manifest's build with `inherits = true` says only how it differs from the one before it.

use anyhow::Result;
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, Error};
use toml::{Table, Value};

pub(crate) fn builds<'de, D: Deserializer<'de>, Build: DeserializeOwned>(
    from: D,
) -> Result<Vec<Build>, D::Error> {
    let mut previous = Table::new();
    let complete = |mut own: Table| {
        if own.remove("inherits") != Some(true.into()) {
            previous.clear();
        }
        overlay(&mut previous, own);
        previous.clone().try_into().map_err(D::Error::custom)
    };
    Vec::<Table>::deserialize(from)?.into_iter().map(complete).collect()
}

/// Tables are merged, and `false` takes a key away.
fn overlay(base: &mut Table, changes: Table) {
    for (key, change) in changes {
        match (base.get_mut(&key), change) {
            (Some(Value::Table(inner)), Value::Table(changes)) => overlay(inner, changes),
            (_, Value::Boolean(false)) => drop(base.remove(&key)),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::manifest::Manifest;

    #[test]
    fn a_build_inherits_only_when_it_says_so() {
        let text = r#"version = "3.0.0"
            [[build]]
            versions = "3"
            forks = ["Paris", "Osaka"]
            slowness = 2
            install = { needs = { go = "get it" }, steps = [["new"]] }
            [[build]]
            versions = "2"
            inherits = true
            slowness = false
            install.steps = [["old"]]
            [[build]]
            versions = "1"
            forks = ["Paris", "Paris"]"#;
        let builds = toml::from_str::<Manifest>(text).unwrap().builds;
        let install = builds[1].install.as_ref().unwrap();
        assert_eq!((builds[1].forks, builds[1].slowness), (builds[0].forks, None));
        assert_eq!((install.needs.len(), install.steps[0][0].as_str()), (1, "old"));
        assert!(builds[2].install.is_none());
    }

    #[test]
    fn parser_of_manifests_gives_a_build_for_each_table() {
        dissent_parser_fuzz::check_text(
            [include_str!("../../../../clients/ethereumjs.toml")],
            |text| {
                let Ok(manifest) = toml::from_str::<Manifest>(text) else { return false };
                assert_eq!(
                    manifest.builds.len(),
                    text.parse::<toml::Table>().unwrap()["build"].as_array().unwrap().len()
                );
                true
            },
        );
    }
}
