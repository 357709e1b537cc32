use super::POWERS_OF_TEN;
use crate::tile::{Runtime, ranges};
use crate::{Result, ensure};

pub enum Column<'a> {
    Numbers(&'a [f64]),
    Text(Vec<&'a str>),
}

impl Column<'_> {
    fn count(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Text(cells) => cells.len(),
        }
    }
}

/// The rows of a table, in bands, with NaN as `NA`. Numbers below 1e7 get eight significant digits.
pub fn write(runtime: &Runtime, columns: &[Column], separator: u8) -> Result<Vec<Vec<u8>>> {
    let rows = columns.first().map_or(0, Column::count);
    ensure!(columns.iter().all(|column| column.count() == rows), "the columns differ in length");
    Ok(runtime.map(rows * columns.len() * 64, ranges(rows, 4096), |band| {
        let mut out = Vec::with_capacity(band.len() * columns.len() * 10);
        for row in band {
            for (at, column) in columns.iter().enumerate() {
                match column {
                    Column::Numbers(numbers) => push_number(numbers[row], &mut out),
                    // A blank line would be no row.
                    Column::Text(cells) if columns.len() == 1 && cells[row].is_empty() => {
                        out.extend(b"\"\"")
                    }
                    Column::Text(cells) => push_text(cells[row], separator, &mut out),
                }
                out.push(if at + 1 < columns.len() { separator } else { b'\n' });
            }
        }
        out
    }))
}

fn push_text(cell: &str, separator: u8, out: &mut Vec<u8>) {
    if cell.bytes().any(|byte| byte == separator || matches!(byte, b'"' | b'\n' | b'\r')) {
        out.extend(format!("\"{}\"", cell.replace('"', "\"\"")).as_bytes());
    } else {
        out.extend(cell.as_bytes());
    }
}

fn push_number(number: f64, out: &mut Vec<u8>) {
    if number.is_nan() {
        out.extend(b"NA");
    } else if number.abs() < 1e15 && number as i64 as f64 == number {
        out.extend(itoa::Buffer::new().format(number as i64).as_bytes());
    } else {
        let mut digits = zmij::Buffer::new();
        let text = digits.format(rounded(number));
        out.extend(text.strip_suffix(".0").unwrap_or(text).as_bytes());
    }
}

fn rounded(number: f64) -> f64 {
    if number.abs() >= 1e7 {
        return number;
    }
    // The powers are exact, so the quotient prints with no stray digits.
    match POWERS_OF_TEN[1..].iter().find(|&scale| number.abs() * scale >= 1e7) {
        Some(scale) => ((number.abs() * scale + 0.5) as i64 as f64 / scale).copysign(number),
        None => format!("{number:.7e}").parse().unwrap_or(number),
    }
}
