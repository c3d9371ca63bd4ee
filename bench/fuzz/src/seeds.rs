//! First inputs and dictionaries, taken from the repository's own tests and source, so that they keep up with it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Seeds {
    pub inputs: Vec<Vec<u8>>,
    /// What the fuzzer should try putting into them.
    pub words: BTreeSet<Vec<u8>>,
}

impl Seeds {
    /// The words are those of the texts in `vocabulary`.
    pub fn new(inputs: impl IntoIterator<Item = impl Into<Vec<u8>>>, vocabulary: Vec<String>) -> Self {
        let words = vocabulary.iter().flat_map(|text| text.split_whitespace()).filter(|word| word.len() <= 40);
        Self { inputs: inputs.into_iter().map(Into::into).collect(), words: words.map(Into::into).collect() }
    }

    pub(crate) fn write(&self) {
        assert!(!self.inputs.is_empty(), "there are no seeds");
        fs::create_dir_all("corpus").unwrap();
        for input in &self.inputs {
            fs::write(format!("corpus/seed-{}", &blake3::hash(input).to_hex()[..16]), input).unwrap();
        }
        let escaped = |word: &[u8]| word.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
        let lines = self.words.iter().map(|word| format!("\"{}\"\n", escaped(word)));
        fs::write("dictionary", lines.collect::<String>()).unwrap();
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The text of this file, or of each under this folder, whose name ends so.
pub fn files(path: &str, ending: &str) -> Vec<String> {
    let Ok(folder) = fs::read_dir(in_repository(path)) else {
        return path.ends_with(ending).then(|| read(path)).into_iter().collect();
    };
    folder.flat_map(|entry| files(&format!("{path}/{}", entry.unwrap().file_name().display()), ending)).collect()
}

/// Roughly the string literals of the Rust source in these files and folders.
pub fn literals(paths: &[&str]) -> Vec<String> {
    let literal = regex::Regex::new(r##"(?s)//[^\n]*|'\\?"'|r#"(.*?)"#|("(?:[^"\\]|\\.)*")"##).unwrap();
    let text = |found: regex::Captures<'_>| {
        let escaped = found.get(2).map(|quoted| quoted.as_str().replace("\\\n", "").replace('\n', "\\n"));
        let plain = escaped.map(|quoted| serde_json::from_str(&quoted).unwrap_or(quoted));
        plain.or_else(|| Some(found.get(1)?.as_str().to_owned()))
    };
    let sources: Vec<String> = paths.iter().flat_map(|path| files(path, ".rs")).collect();
    sources.iter().flat_map(|source| literal.captures_iter(source).filter_map(text)).collect()
}
