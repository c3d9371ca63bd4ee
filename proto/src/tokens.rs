//! The well-known formats of tokens and keys, by which a secret shows in any text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Each pattern's one group is the secret. None takes a character that a shell would act on.
static FORMATS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"(tbk_[0-9a-f]{48})",
        r"((?:AKIA|ASIA)[0-9A-Z]{16})",
        r"(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}|glpat-[\w-]{20,})",
        r"(xox[abeprs]-[A-Za-z0-9-]{10,}|xapp-[A-Za-z0-9-]{20,})",
        r"hooks\.slack\.com/services/([A-Za-z0-9/]{20,})",
        r"\b(sk-[\w-]{20,}|[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/=]{20,})",
        r"(AIza[\w-]{35}|ya29\.[\w-]{20,})",
        r"\b(npm_[A-Za-z0-9]{36}|hf_[A-Za-z0-9]{30,}|pypi-[\w-]{50,})",
        r"(eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]{8,})",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)*([A-Za-z0-9+/=](?:[A-Za-z0-9+/=\r\n]|\\n)*)",
        r"(?:[Bb]earer |Authorization: Basic )([\w.~+/=-]{16,})",
        r"://[\w.~%+-]*:([\w.~%+=*^!-]+)@",
        r"--(?:password|passwd|token|api-key) ([\w.~%+/=*^!@][\w.~%+/=*^!@-]{3,})",
        r"(?i:password|passwd|secret|token|api[_-]?key|access[_-]?key)=([\w.~%+/=*^!@-]{4,})",
    ];
    Regex::new(&format!("(?-u:{})", patterns.join("|"))).ok()
});

/// Where they are in a text, in order.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let Some(formats) = FORMATS.as_ref().filter(|formats| text.len() >= 10 && formats.is_match(text)) else {
        return Vec::new();
    };
    formats.captures_iter(text).filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range())).collect()
}

/// For an error that may quote a request, and that its caller is likely to log.
pub fn hide(text: &str) -> String {
    let mut hidden = text.to_owned();
    for span in find(text).into_iter().rev() {
        hidden.replace_range(span, "[secret]");
    }
    hidden
}
