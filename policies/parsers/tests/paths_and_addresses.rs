#![cfg(test)]

use proptest::prelude::*;
use tollbook_parsers::web::Network::{LinkLocal, Loopback, Private, Public};
use tollbook_parsers::{email, evm, path, web};

#[test]
fn paths_resolve_by_their_text() {
    for (text, folder, resolved) in [
        ("../vault/k", "/app", "/vault/k"),
        ("//a/./b//../c/", "/app", "/a/c"),
        ("../../../a", "/app", "/a"),
        ("~/a/../b", "/app", "~/b"),
        ("a/../../b", ".", "../b"),
        ("./~", ".", "./~"),
        ("a", "d:", "./d:/a"),
        (r"./C:\a", ".", r"./C:\a"),
        ("", "/app", "/app"),
        (r"C:\a\..\b", "/app", "/C:/b"),
    ] {
        assert_eq!(path::resolve(text, folder).unwrap(), resolved);
    }
    for text in ["~/../a", "a\0b", &"a/".repeat(3000)] {
        assert!(path::resolve(text, "/").is_err());
    }
}

#[test]
fn patterns_match_whole_names() {
    for (text, pattern, matches) in [
        ("/app/../vault/k", "/vault/**", true),
        ("/vault", "/vault/**", true),
        ("/VAULT/a/.b", "/vault/**", true),
        ("/vaulted/k", "/vault/**", false),
        ("/app/vault/k", "/vault/**", false),
        ("/vault/a/b", "/vault/*", false),
        ("a/.env", ".env", true),
        ("a/b.env", ".env", false),
        ("/home/a/.ssh/id", "~/.ssh/**", true),
        ("~/.ssh/id", "/root/.ssh/*", true),
        ("/a/[id].pem", "*.pem", true),
        ("/a/*.p?m", "*.pem", true),
        ("/a/test_*", "*.pem", false),
        ("/a/*", "admin.token", false),
        ("/a/adm*", "admin.token", true),
    ] {
        assert_eq!(path::matches(text, &[pattern]), Ok(matches), "{text} {pattern}");
    }
    assert_eq!(path::matches(".env.example", &[".env.*", "!.env.example"]), Ok(false));
    assert_eq!(path::matches(".env.*", &[".env.*", "!.env.example"]), Ok(true));
    assert!(path::matches("../vault/k", &["/vault/**"]).is_err());
}

#[test]
fn within_holds_only_for_what_is_surely_inside() {
    for text in ["/app", "/app/a/../b", "/app/*.rs"] {
        assert_eq!(path::within(text, "/app/"), Ok(true), "{text}");
    }
    for text in ["/apps", "/app/../etc", "/APP/a", "app/a", "~/app", "/app/.*/etc", "/app/**", "/a*/b"] {
        assert_eq!(path::within(text, "/app"), Ok(false), "{text}");
    }
    assert_eq!((path::within("a", "."), path::within("../a", ".")), (Ok(true), Ok(false)));
    assert_eq!(path::within(&path::resolve("./C:/work/a", ".").unwrap(), "C:/work"), Ok(false));
}

#[test]
fn a_host_has_one_spelling_and_a_network() {
    for (text, host, network) in [
        ("HTTPS://Example.COM./a", "example.com", Public),
        ("https://example.com@example.net/", "example.net", Public),
        ("https://example.net#@example.com", "example.net", Public),
        ("https://bücher.example", "xn--bcher-kva.example", Public),
        ("http://2130706433/", "127.0.0.1", Loopback),
        ("gopher://0x7f.1/", "127.0.0.1", Loopback),
        ("http://[::ffff:7f00:1]/", "127.0.0.1", Loopback),
        ("http://[::1]:80/", "::1", Loopback),
        ("http://0/", "0.0.0.0", Loopback),
        ("http://a.localhost./", "a.localhost", Loopback),
        ("http://012.0.0.1/", "10.0.0.1", Private),
        ("http://[fd12::1]/", "fd12::1", Private),
        ("http://wiki/", "wiki", Private),
        ("http://169.254.1.1/", "169.254.1.1", LinkLocal),
        ("http://[64:ff9b::a9fe:101]/", "64:ff9b::a9fe:101", LinkLocal),
    ] {
        let url = web::url(text).unwrap();
        assert_eq!((url.host.as_str(), url.network), (host, network), "{text}");
    }
    assert_eq!(web::url("https://a.example/b/..%2fadmin").unwrap().path, "/admin");
    for text in
        ["example.com", r"https://a.example\@b.example", "https:a.example", "http:///a", "http://a\t.b", "http://a@b@c"]
    {
        assert!(web::url(text).is_err(), "{text}");
    }
    assert!(web::host(&"τ.".repeat(100)).is_ok() && web::host(&"τ.".repeat(200)).is_err(), "its Punycode counts");
}

#[test]
fn a_domain_covers_its_subdomains_and_no_look_alike() {
    for (host, inside) in [
        ("Example.com.", true),
        ("a.b.example.com", true),
        ("badexample.com", false),
        ("example.com.example.net", false),
        ("ex\u{430}mple.com", false),
    ] {
        assert_eq!(web::in_domain(host, "example.com"), Ok(inside), "{host}");
    }
    assert_eq!(web::in_domain("example.com", "*.example.com"), Ok(false));
    assert!(web::in_domain("example.net/.example.com", "example.com").is_err());
}

#[test]
fn every_recipient_is_found_and_none_can_hide() {
    let found = email::addresses(r#""Sales, North" <A@Example.com>, b@example.net, team: c@example.org;"#).unwrap();
    let addresses: Vec<&str> = found.iter().map(|found| found.address.as_str()).collect();
    assert_eq!(addresses, ["a@example.com", "b@example.net", "c@example.org"]);
    assert_eq!(email::addresses("a@example.com; b@example.net").unwrap()[1].domain, "example.net");
    assert_eq!(found[0].name, "Sales, North");
    for text in [
        "a@example.com <b@example.net>",
        "a@example.com b@example.net",
        "a@example.com\r\nBcc: b@example.net",
        "a@example.com (b@example.net)",
        "b%example.net@example.com",
        "\"b@example.net\"@example.com",
        "nobody",
    ] {
        assert!(email::addresses(text).is_err(), "{text}");
    }
}

#[test]
fn an_evm_address_must_pass_its_checksum() {
    // From the test cases of EIP-55.
    for address in ["0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed", "0xfB6916095ca1df60bB79Ce92cE3Ea74c37c5d359"] {
        assert_eq!(evm::address(address).unwrap(), address);
        assert_eq!(evm::address(&address.to_lowercase()).unwrap(), address);
        assert!(evm::address(&address.replacen('6', "7", 1)).is_err());
        assert!(evm::address(&address[..41]).is_err());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_plain_path_is_within_a_folder_just_if_it_matches_the_folder_s_glob(
        steps in prop::collection::vec(prop::sample::select(vec!["a", "ab", "b", ".", "..", "", ".a"]), 0..7)
    ) {
        let resolved = path::resolve(&steps.join("/"), "/a/b").unwrap();
        let inside = resolved == "/a" || resolved.starts_with("/a/");
        prop_assert_eq!(path::resolve(&resolved, "/b").unwrap(), resolved.clone());
        prop_assert_eq!((path::within(&resolved, "/a"), path::matches(&resolved, &["/a/**"])), (Ok(inside), Ok(inside)));
    }
}
