//! `import dotenv --expand`.

use keyfold_core::{Secret, dotenv::MAX_BYTES, process_env};
use keyfold_store::Text;
use zeroize::Zeroizing;

use super::ImportError;

/// dotenvy's errors quote the line, so only its position is passed on.
pub(super) fn expanded(text: &Text) -> Result<Vec<(String, Secret)>, ImportError> {
    let ((lines, uses), path) = (braced(text.as_str()), || text.origin().to_path_buf());
    // dotenvy has no limit of its own, so it is stopped before one line could grow too far.
    let mut longest = process_env::vars().map(|(_, value)| value.expose().len()).max().unwrap_or(0);
    let (mut read, mut all, mut total) = (dotenvy::from_read_iter(lines.as_bytes()), Vec::new(), 0);
    while total <= MAX_BYTES && uses * longest <= 64 * MAX_BYTES {
        let Some(item) = read.next() else { return Ok(all) };
        let (name, value) =
            item.map_err(|_| ImportError::Expansion { path: path(), number: all.len() + 1 })?;
        (total, longest) = (total + value.len(), longest.max(value.len()));
        all.push((name, value.into()));
    }
    Err(ImportError::TooLarge(path()))
}

/// The text with LF for its line ends and `${A_B}` for `$A_B`, which dotenvy would read as `${A}_B`;
/// and how many expansions it has.
fn braced(text: &str) -> (Zeroizing<String>, usize) {
    let (mut new, mut uses) = (Zeroizing::new(String::with_capacity(2 * text.len())), 0);
    let (mut chars, mut closer) = (text.chars().peekable(), None);
    while let Some(c) = chars.next() {
        let c = if c == '\r' { chars.next_if_eq(&'\n').unwrap_or('\n') } else { c };
        let starts_word = new.chars().next_back().is_none_or(char::is_whitespace);
        new.push(c);
        match (c, closer) {
            _ if closer == Some(c) => closer = None,
            ('\'' | '"', None) => closer = Some(c),
            ('#', None) if starts_word => closer = Some('\n'),
            ('\\', None | Some('"')) => new.extend(chars.next_if(|next| *next != '\r')),
            ('$', None | Some('"')) => {
                let is_in_name = |c: &char| c.is_alphanumeric() || *c == '_';
                let name = String::from_iter(std::iter::from_fn(|| chars.next_if(is_in_name)));
                if !name.is_empty() {
                    new.extend(["{", &name, "}"]);
                }
                uses += 1;
            }
            _ => {}
        }
    }
    (new, uses)
}
