use std::{fmt, str::FromStr};

const MAX_LEN: usize = 64;

/// A profile's name: `[a-z0-9][a-z0-9_-]{0,63}`, so it is always safe as one path component.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProfileName(String);

/// Text that cannot be a profile's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{shown} is not a profile name\nhint: use 1 to 64 of a-z, 0-9, `_` and `-`, starting with a \
     letter or digit"
)]
pub struct InvalidProfileName {
    shown: String,
}

impl ProfileName {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ProfileName {
    type Err = InvalidProfileName;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let allowed = |b: u8| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
        if (1..=MAX_LEN).contains(&name.len())
            && name.bytes().all(allowed)
            && !name.starts_with(['_', '-'])
        {
            return Ok(Self(name.to_owned()));
        }
        // Anything longer may be a key pasted in the wrong place.
        let shown = match name.len() {
            ..20 => format!("{name:?}"),
            len => format!("the given text of {len} bytes"),
        };
        Err(InvalidProfileName { shown })
    }
}

impl AsRef<str> for ProfileName {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for ProfileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_only_safe_path_components() {
        for good in ["a", "0", "acme-prod_2", &"a".repeat(64)] {
            assert_eq!(good.parse::<ProfileName>().unwrap().as_str(), good);
        }
        for bad in ["", ".", "..", "../x", "a/b", "Acme", "-a", "_a", "é", "a\n", &"a".repeat(65)]
        {
            assert!(bad.parse::<ProfileName>().is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_pasted_key_is_not_echoed() {
        let error = "sk-FAKE-pasted-in-the-wrong-place".parse::<ProfileName>().unwrap_err();
        assert!(!error.to_string().contains("FAKE"));
    }
}
