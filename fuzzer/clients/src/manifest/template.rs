//! Fills `{placeholders}` in a manifest's commands. Commands never pass through a shell.

use std::collections::BTreeMap;
use std::path::Path;

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Placeholders(BTreeMap<String, String>);

impl Placeholders {
    pub(crate) fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0.insert(name.into(), value.to_string());
        self
    }

    pub(crate) fn with_path(self, name: &str, path: &Path) -> Self {
        self.with(name, path.display())
    }

    /// Takes one pass, so that braces inside a value stay as they are.
    pub(crate) fn fill(&self, template: &str) -> String {
        let mut pieces = template.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let split = piece.split_once('}');
            let known = split.and_then(|(name, rest)| Some([self.0.get(name)?.as_str(), rest]));
            filled.extend(known.unwrap_or(["{", piece]));
        }
        filled
    }

    pub(crate) fn fill_all(&self, command: &[String]) -> Vec<String> {
        command.iter().map(|word| self.fill(word)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_never_read_as_a_placeholder() {
        let values = Placeholders::default().with("dir", "/my {port} files").with("port", 30303);
        assert_eq!(values.fill("{dir}/data:{port} {other}"), "/my {port} files/data:30303 {other}");
    }

    #[test]
    fn parser_of_templates_fills_each_placeholder_and_nothing_else() {
        let values = Placeholders::default().with("dir", "/data");
        dissent_parser_fuzz::check_text(["--datadir={dir}/{other} {{dir}}"], |template| {
            assert_eq!(values.fill(template), template.replace("{dir}", "/data"));
            template.contains("{dir}")
        });
    }
}
