//! Finding a value in the end client's body.

use std::fmt;
use std::str::FromStr;

use serde_json::value::RawValue;

use super::scalar::{Scalar, for_each_member};

/// A JSON pointer (RFC 6901).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer {
    text: String,
    tokens: Vec<String>,
}

impl Pointer {
    pub fn find<'a>(&self, body: &'a RawValue) -> Scalar<'a> {
        let found = self.tokens.iter().try_fold(body, |parent, token| {
            // Of two members with one name the last counts, as it does for most applications.
            let mut child = None;
            for_each_member(parent, |name, value| {
                if name == *token {
                    child = Some(value);
                }
            });
            child
        });
        found.map_or(Scalar::Absent, Scalar::new)
    }
}

impl FromStr for Pointer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let tokens = text
            .strip_prefix('/')
            .ok_or("start the pointer with /, as in body:/email")?;
        if text
            .split('~')
            .skip(1)
            .any(|escaped| !escaped.starts_with(['0', '1']))
        {
            return Err("in a JSON pointer, write ~ as ~0 and / as ~1");
        }
        let tokens = tokens
            .split('/')
            .map(|token| token.replace("~1", "/").replace("~0", "~"));
        Ok(Self {
            text: text.to_owned(),
            tokens: tokens.collect(),
        })
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The parser limits depth only in what it builds, and a body is skipped over.
pub fn nests_too_deep(body: &RawValue) -> bool {
    // The check around it is one level.
    const MAX_DEPTH: usize = 127;
    let json = body.get().as_bytes();
    if json
        .iter()
        .filter(|byte| matches!(byte, b'[' | b'{'))
        .count()
        <= MAX_DEPTH
    {
        return false;
    }
    let (mut bytes, mut depth, mut in_string) = (json.iter(), 0usize, false);
    while let Some(byte) = bytes.next().filter(|_| depth <= MAX_DEPTH) {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth > MAX_DEPTH
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_the_application_would_read() {
        let body =
            r#"{"a": 1, "\u0061": 4.2e1, "l": [0, {"x/y": "\ud800"}], "n": null, "big": 1e999}"#;
        let body: &RawValue = serde_json::from_str(body).unwrap();
        let find = |pointer: &str| pointer.parse::<Pointer>().unwrap().find(body);
        assert_eq!(find("/a"), Scalar::Text("42".into()));
        assert_eq!(find("/l"), Scalar::Compound);
        assert!(matches!(find("/l/1/x~1y"), Scalar::Text(_)));
        assert!(matches!(find("/big"), Scalar::Text(_)));
        for absent in ["/n", "/a/b", "/l/2", "/missing"] {
            assert_eq!(find(absent), Scalar::Absent, "{absent}");
        }
    }
}
