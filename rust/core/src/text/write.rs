use crate::tile::{Runtime, ranges};
use crate::{Error, Result, ensure};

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

/// The rows of a table, with numbers to eight significant digits and NaN as `NA`.
pub fn write(runtime: &Runtime, columns: &[Column], separator: u8) -> Result<Vec<u8>> {
    let rows = columns.first().map_or(0, Column::count);
    ensure!(columns.iter().all(|column| column.count() == rows), "the columns differ in length");
    let parts = runtime.map(rows * columns.len() * 64, ranges(rows, 4096), |band| {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        let mut digits = ryu::Buffer::new();
        for row in band {
            for column in columns {
                match column {
                    Column::Numbers(numbers) => {
                        writer.write_field(spell(numbers[row], &mut digits))?
                    }
                    Column::Text(cells) => writer.write_field(cells[row])?,
                }
            }
            writer.write_record(None::<&[u8]>)?;
        }
        writer.into_inner().map_err(|error| csv::Error::from(error.into_error()))
    });
    let parts: std::result::Result<Vec<_>, _> = parts.into_iter().collect();
    Ok(parts.map_err(|error| Error::System(error.to_string()))?.concat())
}

fn spell(number: f64, digits: &mut ryu::Buffer) -> &str {
    if number.is_nan() {
        return "NA";
    }
    let places = 7.0 - number.abs().log10().floor();
    let rounded = if !number.is_finite() || places <= 0.0 || number == 0.0 {
        number
    } else if places <= 22.0 {
        // Powers of ten are exact this far, so the quotient prints with no stray digits.
        let scale = 10_f64.powi(places as i32);
        (number * scale).round() / scale
    } else {
        format!("{number:.7e}").parse().unwrap_or(number)
    };
    let text = digits.format(rounded);
    text.strip_suffix(".0").unwrap_or(text)
}
