use memchr::{memchr, memchr_iter};

use super::POWERS_OF_TEN;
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
    /// The number of rows that were written.
    pub rows: usize,
    /// Each column in which some cell is text, with a NUL after each cell.
    pub text: Vec<(usize, String)>,
}

/// A table's text, in pieces that can be parsed apart.
pub struct Body<'a> {
    whole: &'a str,
    /// Each with its number of lines.
    pieces: Vec<(&'a str, usize)>,
    is_quoted: bool,
}

impl<'a> Body<'a> {
    pub fn new(runtime: &Runtime, whole: &'a str) -> Result<Self> {
        let seen = runtime.map(whole.len(), pieces(whole), |piece| {
            let bytes = piece.as_bytes();
            let lines = memchr_iter(b'\n', bytes).count() + usize::from(!piece.ends_with('\n'));
            ((piece, lines), memchr(b'"', bytes).is_some(), memchr(0, bytes).is_some())
        });
        ensure!(!seen.iter().any(|own| own.2), "it holds a NUL byte, so it is not UTF-8 text");
        let is_quoted = seen.iter().any(|own| own.1);
        let mut body = Self { whole, pieces: seen.iter().map(|own| own.0).collect(), is_quoted };
        if is_quoted {
            // A quoted cell may span lines.
            body.pieces = vec![(whole, body.pieces.iter().map(|piece| piece.1).sum())];
        }
        Ok(body)
    }

    /// No more rows than this can be in it. A row has a separator or a line feed after each cell.
    pub fn most_rows(&self, width: usize) -> usize {
        self.pieces.iter().map(|&piece| most_rows(piece, width)).sum()
    }

    /// Fills `numbers` with row after row, and NaN where a cell is missing or is text.
    ///
    /// Every cell decides its column's type, so a late fraction or word is never misread.
    pub fn parse(&self, runtime: &Runtime, syntax: &Syntax, numbers: &mut [f64]) -> Result<Parsed> {
        let width = syntax.width;
        ensure!(
            width > 0
                && syntax.separator.is_none_or(|separator| separator.is_ascii())
                && syntax.text.iter().all(|&column| column < width)
                && numbers.len() == self.most_rows(width) * width,
            "the separator is not ASCII, or a text column or the output is outside the table"
        );
        let mut rest = &mut *numbers;
        let tasks = self.pieces.iter().map(|&piece| {
            (piece.0, rest.split_off_mut(..most_rows(piece, width) * width).unwrap_or_default())
        });
        let parts =
            runtime.map(self.whole.len(), tasks, |(piece, out)| self.numbers(piece, syntax, out));
        let Some(parts) = parts.into_iter().collect::<Option<Vec<_>>>() else {
            // Only a pass from the start knows the line numbers for the message.
            return self
                .for_each_cell(self.whole, syntax, |_, _| ())
                .and(Err(Error::Input("a row is malformed".into())));
        };
        let (mut room, mut end) = (0, 0);
        for (&piece, (count, _)) in self.pieces.iter().zip(&parts) {
            if room != end {
                numbers.copy_within(room..room + count, end); // Blank lines have left a gap.
            }
            (room, end) = (room + most_rows(piece, width) * width, end + count);
        }
        let columns = (0..width).filter(|&column| parts.iter().any(|part| part.1[column]));
        Ok(Parsed { rows: end / width, text: self.text(runtime, syntax, columns.collect())? })
    }

    /// Returns how many numbers it wrote, and which columns have text; or `None` for a bad row.
    fn numbers(&self, piece: &str, syntax: &Syntax, out: &mut [f64]) -> Option<(usize, Vec<bool>)> {
        let (mut is_text, mut count) = (vec![false; syntax.width], 0);
        syntax.text.iter().for_each(|&column| is_text[column] = true);
        let mut piece = piece;
        if let Some(separator) = syntax.separator.filter(|_| syntax.text.is_empty()) {
            (piece, count) = plain_rows(piece, separator, syntax.width, out);
        }
        let visited = self.for_each_cell(piece, syntax, |column, cell| {
            let number = if is_text[column] { None } else { number(cell) };
            if number.is_none() && !is_text[column] {
                is_text[column] =
                    !syntax.missing.iter().any(|spelling| spelling.eq_ignore_ascii_case(cell));
            }
            if let Some(slot) = out.get_mut(count) {
                *slot = number.unwrap_or(f64::NAN);
            }
            count += 1;
        });
        (visited.is_ok() && count <= out.len()).then_some((count, is_text))
    }

    fn text(
        &self,
        runtime: &Runtime,
        syntax: &Syntax,
        columns: Vec<usize>,
    ) -> Result<Vec<(usize, String)>> {
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let mut places = vec![None; syntax.width];
        columns.iter().enumerate().for_each(|(place, &column)| places[column] = Some(place));
        let parts = runtime.map(self.whole.len(), &self.pieces, |piece| {
            let mut joined = vec![String::new(); columns.len()];
            let visited = self.for_each_cell(piece.0, syntax, |column, cell| {
                if let Some(place) = places[column] {
                    joined[place].extend([cell, "\0"]);
                }
            });
            visited.map(|()| joined)
        });
        let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
        let whole = |place: usize| parts.iter().map(|part| part[place].as_str()).collect();
        Ok(columns.iter().enumerate().map(|(place, &column)| (column, whole(place))).collect())
    }

    fn for_each_cell(
        &self,
        piece: &str,
        syntax: &Syntax,
        mut visit: impl FnMut(usize, &str),
    ) -> Result<()> {
        let mut lines = piece.lines().enumerate();
        match syntax.separator {
            Some(separator) if self.is_quoted => for_each_quoted(piece, separator, syntax, visit),
            Some(separator) => lines.try_for_each(|(line, row)| {
                visit_row(split(row, separator).map(str::trim_ascii), line, syntax, &mut visit)
            }),
            None => lines.try_for_each(|(line, row)| {
                if row.contains('"') {
                    visit_row(quoted_words(row), line, syntax, &mut visit)
                } else {
                    visit_row(row.split_ascii_whitespace(), line, syntax, &mut visit)
                }
            }),
        }
    }
}

fn most_rows((piece, lines): (&str, usize), width: usize) -> usize {
    lines.min((piece.len() + 1) / width.max(1))
}

/// Whole lines, a megabyte or so at a time.
fn pieces(mut body: &str) -> Vec<&str> {
    const BYTES: usize = 1 << 20;
    let mut pieces = Vec::new();
    while let Some(end) = body.as_bytes().get(BYTES..).and_then(|rest| memchr(b'\n', rest)) {
        let (piece, rest) = body.split_at(BYTES + end + 1);
        pieces.push(piece);
        body = rest;
    }
    pieces.push(body);
    pieces
}

/// Parses the first rows, as long as they hold nothing but numbers. Returns the rest of the piece,
/// and the count of those numbers. Letting each number find its own end halves the time.
fn plain_rows<'a>(
    piece: &'a str,
    separator: u8,
    width: usize,
    out: &mut [f64],
) -> (&'a str, usize) {
    let (bytes, mut start, mut count) = (piece.as_bytes(), 0, 0);
    'rows: for row in out.chunks_exact_mut(width) {
        let mut at = start;
        for (column, slot) in row.iter_mut().enumerate() {
            let end = if column + 1 < width { separator } else { b'\n' };
            match leading_number(&bytes[at..]) {
                Some((value, length)) if bytes.get(at + length) == Some(&end) => {
                    (*slot, at) = (value, at + length + 1);
                }
                _ => break 'rows,
            }
        }
        (start, count) = (at, count + width);
    }
    (&piece[start..], count)
}

/// Reads a decimal of up to 15 digits. It and its power of ten are exact, so their quotient is
/// rounded correctly (Clinger, 1990).
#[inline(always)]
fn leading_number(bytes: &[u8]) -> Option<(f64, usize)> {
    let sign = usize::from(*bytes.first()? == b'-');
    let mut whole = 0_u64;
    let mut digits = |mut at: usize| {
        while let Some(digit @ 0..=9) = bytes.get(at).map(|byte| byte.wrapping_sub(b'0')) {
            (whole, at) = (whole.wrapping_mul(10).wrapping_add(digit.into()), at + 1);
        }
        at
    };
    let point = digits(sign);
    let end = if bytes.get(point) == Some(&b'.') { digits(point + 1) } else { point };
    let places = end.saturating_sub(point + 1);
    (1..=15).contains(&(point - sign + places)).then(|| {
        let size = whole as i64 as f64 / POWERS_OF_TEN[places];
        (f64::from_bits(size.to_bits() | (sign as u64) << 63), end)
    })
}

fn number(cell: &str) -> Option<f64> {
    match leading_number(cell.as_bytes()) {
        Some((value, length)) if length == cell.len() => Some(value),
        _ => cell.parse().ok(),
    }
}

/// Cells are short, so a plain loop finds their ends sooner than a vector search would.
fn split(row: &str, separator: u8) -> impl Iterator<Item = &str> + Clone {
    let mut rest = Some(row);
    std::iter::from_fn(move || {
        let row = rest?;
        let end = row.bytes().position(|byte| byte == separator);
        rest = end.map(|end| &row[end + 1..]);
        Some(&row[..end.unwrap_or(row.len())])
    })
}

fn for_each_quoted(
    body: &str,
    separator: u8,
    syntax: &Syntax,
    mut visit: impl FnMut(usize, &str),
) -> Result<()> {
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
