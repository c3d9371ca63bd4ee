//! Finds where sqlparser may have cut SQL into other tokens than a server or its client would. What it wrongly takes
//! for the inside of a string or a comment could be a whole statement.

use sqlparser::dialect::{Dialect, DuckDbDialect, PostgreSqlDialect, RedshiftSqlDialect, SnowflakeDialect};
use sqlparser::tokenizer::{Token, Whitespace};

pub fn are_sure(tokens: &[Token], dialect: &dyn Dialect) -> bool {
    // A server ends an operator where a comment begins, and a client takes a backslash for a command of its own.
    let is_sign = |c: char| c.is_ascii_punctuation() && !"'\"`[$".contains(c);
    let sign = |token: &Token| {
        let text = (!matches!(token, Token::Whitespace(_))).then(|| token.to_string());
        text.filter(|text| text.chars().all(is_sign)).unwrap_or_else(|| " ".to_owned())
    };
    let signs: String = tokens.iter().map(sign).collect();
    !["--", "/*", "\\"].iter().any(|mark| signs.contains(mark))
        && tokens.iter().all(|token| ends_surely(token, dialect))
}

fn ends_surely(token: &Token, dialect: &dyn Dialect) -> bool {
    match token {
        // psql takes these lines for rows, and a server for statements.
        Token::CopyData { data, .. } => data.trim().is_empty(),
        // Some end it at a carriage return, and MySQL begins it only before white space of ASCII.
        Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) => {
            !comment.trim_end().contains('\r') && !comment.starts_with(|c: char| c.is_whitespace() && !c.is_ascii())
        }
        Token::Whitespace(Whitespace::MultiLineComment(comment)) => !comment.contains("/*"),
        Token::HexStringLiteral(digits) => digits.bytes().all(|digit| digit.is_ascii_hexdigit() || digit == b'_'),
        Token::SingleQuotedByteStringLiteral(text)
        | Token::DoubleQuotedByteStringLiteral(text)
        | Token::TripleSingleQuotedByteStringLiteral(text)
        | Token::TripleDoubleQuotedByteStringLiteral(text)
        | Token::SingleQuotedRawStringLiteral(text)
        | Token::DoubleQuotedRawStringLiteral(text)
        | Token::TripleSingleQuotedRawStringLiteral(text)
        | Token::TripleDoubleQuotedRawStringLiteral(text) => {
            !text.ends_with('\\') && !text.contains("\\'") && !text.contains("\\\"")
        }
        Token::DollarQuotedString(string) => {
            let has_tags = dialect.is::<PostgreSqlDialect>()
                || dialect.is::<DuckDbDialect>()
                || dialect.is::<RedshiftSqlDialect>();
            match &string.tag {
                Some(tag) => has_tags && !tag.starts_with(|c: char| c.is_ascii_digit()),
                None => has_tags || dialect.is::<SnowflakeDialect>(),
            }
        }
        Token::Word(word) => match word.quote_style {
            // SQLite does not take `]]` for a bracket.
            Some('[') => !(word.value.contains(']') && word.value.contains(';')),
            Some(_) => !word.value.contains(['\\', ';']),
            None => !(word.value.contains('#') && dialect.supports_hash_comment()),
        },
        _ => true,
    }
}
