//! Aligned columns for people to read.

pub(crate) use keyfold_broker::time;

/// The rows under their headings. Control characters are made visible, so that no cell can forge a
/// row or move the cursor.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = [headings.map(String::from)]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(|cell| visible(&cell)))
        .collect();
    let widths: [usize; N] =
        std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let mut text = String::new();
    for row in rows {
        for (cell, width) in row.iter().zip(widths).take(N - 1) {
            text.push_str(cell);
            text.extend(std::iter::repeat_n(' ', width + 2 - cell.chars().count()));
        }
        text.push_str(&row[N - 1]);
        text.truncate(text.trim_end().len());
        text.push('\n');
    }
    text
}

/// Each sentence on a line of its own, after its heading.
pub(crate) fn sections(sections: &[(&str, &[String])]) -> String {
    let width = sections.iter().map(|(heading, _)| heading.len()).max().unwrap_or(0);
    let mut text = String::new();
    for (heading, sentences) in sections {
        for sentence in *sentences {
            text += &format!("{heading:width$}  {}\n", visible(&sentence.replace("\nhint:", ";")));
        }
    }
    text
}

fn visible(cell: &str) -> String {
    let mut shown = String::with_capacity(cell.len());
    for c in cell.chars() {
        match c {
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown
}

pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
