//! Shell command lines. An input is one line.

#![no_main]

use parsers::shell::{self, Line};
use parsers::{Action, path, web};
use tollbook_fuzz::seeds::{self, Seeds};

const FOLDER: &str = "/app";
const PATTERNS: [&str; 4] = ["git push ... +*", "rm -r|-f", "curl -X=DELETE", "ls $"];

tollbook_fuzz::target!(seeds, check);

fn seeds() -> Seeds {
    let mut vocabulary = seeds::literals(&["policies/parsers/src/shell"]);
    vocabulary.push(seeds::read("policies/parsers/src/shell/programs.txt").replace('|', " "));
    vocabulary.push("<<< <<- && || ;; ;& |& [[ ]] (( )) $(( $' then else elif fi do done in esac select".to_owned());
    Seeds::new(seeds::literals(&["policies/parsers/tests/shell_lines.rs"]), vocabulary)
}

fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let Ok(line) = shell::line(text, FOLDER) else { return };
    check_fields(&line);

    // No way of running a line makes it look milder, and no line hides the command before it.
    if let Ok(wrapped) = shell::argv(&["sh", "-c", "--", text.trim_start_matches('\u{feff}')], FOLDER) {
        assert!(wrapped.programs.is_superset(&line.programs) && wrapped.reach.writes.is_superset(&line.reach.writes));
        assert!(wrapped.reach.action >= line.reach.action && wrapped.reach.opaque >= line.reach.opaque);
    }
    if let Ok(after) = shell::line(&format!("shred /x\n{text}"), FOLDER) {
        assert!(after.programs.contains("shred") && after.reach.writes.contains("/x"));
    }

    // Nor the one after it.
    if let Ok(before) = shell::line(&format!("{text}\n\nshred /x"), FOLDER) {
        assert!(before.programs.contains("shred"));
    }
}

fn check_fields(Line { commands, reach, .. }: &Line) {
    assert!(reach.reads.is_subset(&reach.paths) && reach.writes.is_subset(&reach.paths));
    for found in &reach.paths {
        assert_eq!(path::resolve(found, ".").as_ref(), Ok(found), "a path is not resolved");
    }
    for url in &reach.urls {
        assert!(web::url(url).is_ok(), "a rule cannot read {url}");
    }
    assert!(!reach.effects.contains("hidden") || (reach.opaque && reach.action >= Action::Delete));
    for pattern in PATTERNS {
        let (must, may) = (shell::runs_only(commands, &[pattern]).unwrap(), shell::runs(commands, &[pattern]).unwrap());
        assert!(!must || may || reach.action == Action::Read, "it surely fits `{pattern}`, yet may not");
    }
}
