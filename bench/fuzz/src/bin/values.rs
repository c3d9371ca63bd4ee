//! Paths, URLs, hosts, mail addresses, times, durations and numbers. An input is a text, and after a NUL a second
//! one, which serves as the folder, the pattern and the domain.

#![no_main]

use parsers::{email, evm, path, web};
use policies::number;
use proto::text::Escaped;
use proto::time;
use tollbook_fuzz::seeds::{self, Seeds};

tollbook_fuzz::target!(seeds, check);

fn seeds() -> Seeds {
    let mut texts = seeds::literals(&["policies/parsers/tests/paths_and_addresses.rs"]);
    let others = ["2027-01-31T09:00:00.000000007+01:00[Europe/Paris]", "1h 30m", "2 weeks ago", "PT1.5S", "-2.50e-3"];
    texts.extend(others.map(String::from));
    let pairs = texts.windows(2).map(|pair| pair.join("\0")).chain(texts.clone());
    Seeds::new(pairs, seeds::literals(&["policies/parsers/src/web.rs", "policies/parsers/src/path.rs"]))
}

fn check(input: &[u8]) {
    let [Ok(text), Ok(other)] = tollbook_fuzz::parts(input).map(str::from_utf8) else { return };
    check_path(text, other);
    check_addresses(text, other);
    check_quantities(text);
    assert!(!Escaped(text).to_string().contains(|c: char| c.is_control() || ('\u{202a}'..='\u{202e}').contains(&c)));
}

fn check_path(text: &str, folder: &str) {
    let may = path::matches(text, &[folder]);
    let Ok(resolved) = path::resolve(text, folder) else { return };
    assert_eq!(path::resolve(&resolved, ".").as_ref(), Ok(&resolved), "resolving is not idempotent");
    assert!(!resolved.contains("//"));
    assert!(!resolved.starts_with('/') || resolved.split('/').all(|step| step != ".."));

    // What is surely in a folder may be in it, and a plain path may be itself.
    let is_plain = |path: &str| path.starts_with('/') && !path.contains(['*', '?', '[', '{', '\\']);
    if is_plain(folder) && path::within(&resolved, folder) == Ok(true) {
        assert_ne!(path::matches(&resolved, &[&format!("{folder}/**")]), Ok(false));
    }
    if is_plain(text) && is_plain(folder) && path::resolve(folder, ".").as_ref() == Ok(&resolved) {
        assert_eq!(may, Ok(true));
    }
}

fn check_addresses(text: &str, domain: &str) {
    if let Ok(host) = web::host(text) {
        check_host(&host);
        assert_eq!(web::in_domain(text, domain), web::in_domain(&host, domain));
    }
    if let Some(url) = web::url(text).ok().filter(|url| !url.host.is_empty()) {
        check_host(&url.host);
        let host = if url.host.contains(':') { format!("[{}]", url.host) } else { url.host.clone() };
        assert_eq!(web::url(&format!("https://{host}/")).map(|plain| plain.network), Ok(url.network));
    }
    for found in email::addresses(text).unwrap_or_default() {
        check_host(&found.domain);
        assert_eq!(found.address.split_once('@').map(|(_, domain)| domain), Some(found.domain.as_str()));
    }
    if let Ok(address) = evm::address(text) {
        assert!(address.eq_ignore_ascii_case(text.trim()) && evm::address(&address).as_ref() == Ok(&address));
    }
}

fn check_host(host: &str) {
    assert_eq!(web::host(host).as_deref(), Ok(host), "a host has two spellings");
    assert_eq!(web::in_domain(host, host), Ok(true));
}

fn check_quantities(text: &str) {
    if let Ok(moment) = time::moment(text, 0) {
        assert_eq!(time::parse(&time::timestamp(moment).to_string()), Ok(moment));
    }
    if let Ok(duration) = time::signed_duration(text) {
        assert_eq!(time::signed_duration(&time::show_duration(duration)), Ok(duration));
    }
    if let Some(exact) = number::parse(text) {
        let shown = number::show(&exact);
        assert_eq!(shown.parse::<f64>(), text.parse::<f64>(), "the standard library reads another number");
        assert_eq!(number::stored(&shown), Some(exact));
    }
}
