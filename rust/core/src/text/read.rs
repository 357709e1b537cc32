use crate::tile::Runtime;
use crate::{Error, Result, ensure};

pub struct Syntax<'a> {
    /// `None` splits on runs of white space.
    pub separator: Option<u8>,
    /// The number of fields in a row.
    pub width: usize,
    /// Columns that stay text even where they look like numbers.
    pub text: &'a [usize],
    /// Spellings of a missing value, in any letter case.
    pub missing: &'a [String],
    /// The number of the first line, for messages.
    pub first_line: usize,
}

pub struct Parsed {
    /// Pieces of row after row, with NaN where a cell is missing or is text.
    pub numbers: Vec<Vec<f64>>,
    /// Each column in which some cell is text, with its cells joined by NUL.
    pub text: Vec<(usize, String)>,
}

/// Every cell decides its column's type, so a late fraction or word is never misread.
pub fn parse(runtime: &Runtime, body: &str, syntax: &Syntax) -> Result<Parsed> {
    ensure!(
        syntax.width > 0 && syntax.text.iter().all(|&column| column < syntax.width),
        "a text column is outside the table"
    );
    ensure!(!body.contains('\0'), "it holds a NUL byte, so it is not UTF-8 text");
    let pieces = runtime.map(body.len(), pieces(body), |piece| {
        let mut is_text = vec![false; syntax.width];
        syntax.text.iter().for_each(|&column| is_text[column] = true);
        let mut numbers = Vec::with_capacity(piece.len() / 4);
        let visited = for_each_cell(piece, syntax, |column, cell| {
            let number = if is_text[column] { None } else { number(cell) };
            if number.is_none() && !is_text[column] {
                is_text[column] =
                    !syntax.missing.iter().any(|spelling| spelling.eq_ignore_ascii_case(cell));
            }
            numbers.push(number.unwrap_or(f64::NAN));
        });
        visited.ok().map(|()| (numbers, is_text))
    });
    let Some(pieces) = pieces.into_iter().collect::<Option<Vec<_>>>() else {
        // Only a pass from the start knows the line numbers for the message.
        return for_each_cell(body, syntax, |_, _| ())
            .and(Err(Error::Input("a row is malformed".into())));
    };
    let is_text: Vec<bool> =
        (0..syntax.width).map(|column| pieces.iter().any(|piece| piece.1[column])).collect();
    let mut joined = vec![String::new(); syntax.width];
    if is_text.contains(&true) {
        for_each_cell(body, syntax, |column, cell| {
            if is_text[column] {
                joined[column].extend([cell, "\0"]);
            }
        })?;
    }
    let text = joined.into_iter().enumerate().filter(|column| is_text[column.0]).collect();
    Ok(Parsed { numbers: pieces.into_iter().map(|piece| piece.0).collect(), text })
}

/// Whole lines, a few megabytes at a time. A quoted cell may span lines, so quotes prevent cuts.
fn pieces(mut body: &str) -> Vec<&str> {
    const BYTES: usize = 1 << 21;
    let (mut pieces, quoted) = (Vec::new(), body.contains('"'));
    while let Some(end) =
        body.as_bytes().iter().skip(BYTES).position(|&byte| byte == b'\n').filter(|_| !quoted)
    {
        let (piece, rest) = body.split_at(BYTES + end + 1);
        pieces.push(piece);
        body = rest;
    }
    pieces.push(body);
    pieces
}

fn number(cell: &str) -> Option<f64> {
    match cell.as_bytes() {
        &[digit @ b'0'..=b'9'] => Some((digit - b'0').into()),
        _ => cell.parse().ok(),
    }
}

fn for_each_cell(body: &str, syntax: &Syntax, mut visit: impl FnMut(usize, &str)) -> Result<()> {
    let Some(separator) = syntax.separator else {
        return body.lines().enumerate().try_for_each(|(line, row)| {
            if row.contains('"') {
                visit_row(quoted_words(row), line, syntax, &mut visit)
            } else {
                visit_row(row.split_ascii_whitespace(), line, syntax, &mut visit)
            }
        });
    };
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(body.as_bytes());
    let mut record = csv::StringRecord::new();
    while reader.read_record(&mut record).map_err(|error| Error::Input(error.to_string()))? {
        let line = record.position().map_or(0, |position| position.line() as usize - 1);
        let spans_lines = reader.position().line() as usize > line + 2;
        ensure!(
            !(spans_lines && record.iter().any(|cell| holds_rows(cell, separator, syntax.width))),
            "line {} opens a quote that swallows the rows below; close it or remove it",
            syntax.first_line + line
        );
        visit_row(record.iter().map(str::trim_ascii), line, syntax, &mut visit)?;
    }
    Ok(())
}

/// A note may span lines, but not with a whole row's separators for each of them.
fn holds_rows(cell: &str, separator: u8, width: usize) -> bool {
    let breaks = cell.lines().filter(|line| !line.is_empty()).count().saturating_sub(1);
    breaks > 0 && cell.bytes().filter(|&byte| byte == separator).count() >= breaks * (width - 1)
}

/// Splits on white space, but for that within quotes, as R's `write.table` writes text.
fn quoted_words(mut row: &str) -> impl Iterator<Item = &str> + Clone {
    std::iter::from_fn(move || {
        row = row.trim_ascii_start();
        let ends_word = |at: usize| row.as_bytes().get(at).is_none_or(u8::is_ascii_whitespace);
        let mut quotes = row.match_indices('"').map(|found| found.0);
        let closing = row.starts_with('"').then(|| quotes.find(|&at| at > 0 && ends_word(at + 1)));
        let (word, rest) = match closing.flatten() {
            Some(at) => (&row[1..at], &row[at + 1..]),
            None if row.is_empty() => return None,
            None => row.split_at((0..).find(|&at| ends_word(at))?),
        };
        row = rest;
        Some(word)
    })
}

/// Skips a row of blanks, and blanks past the last column.
fn visit_row<'a>(
    cells: impl Iterator<Item = &'a str> + Clone,
    line: usize,
    syntax: &Syntax,
    visit: &mut impl FnMut(usize, &str),
) -> Result<()> {
    if cells.clone().all(str::is_empty) {
        return Ok(());
    }
    let mut count = 0;
    for (column, cell) in cells.enumerate() {
        if column < syntax.width {
            visit(column, cell);
        } else if cell.is_empty() {
            continue;
        }
        count = column + 1;
    }
    ensure!(
        count == syntax.width,
        "line {} has {count} fields, but the table has {}",
        syntax.first_line + line,
        syntax.width
    );
    Ok(())
}
