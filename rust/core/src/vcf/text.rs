//! The records of a VCF.

use std::io::BufRead;

use fearless_simd::{Level, dispatch};

use super::{Record, word};
use crate::matrix::{DOSAGE_MISSING, DOSAGE_ONE};
use crate::{Error, Result, ensure};

pub fn header(input: &mut dyn BufRead) -> Result<String> {
    let mut line = Vec::new();
    while append(input, &mut line)? {
        let text = word(&line);
        let text = text.trim_start_matches('\u{feff}');
        if !text.starts_with("##") {
            return Ok(text.into());
        }
        line.clear();
    }
    Ok(String::new())
}

/// Appends the next line that is not blank, and tells whether there was one.
pub fn append(input: &mut dyn BufRead, buffer: &mut Vec<u8>) -> Result<bool> {
    let start = buffer.len();
    loop {
        let bytes = input.fill_buf()?;
        let end = memchr::memchr(b'\n', bytes);
        let taken = end.map_or(bytes.len(), |end| end + 1);
        buffer.extend_from_slice(&bytes[..taken]);
        input.consume(taken);
        if end.is_some() && buffer[start..].trim_ascii().is_empty() {
            buffer.truncate(start);
        } else if end.is_some() || taken == 0 {
            let is_blank = buffer[start..].trim_ascii().is_empty();
            // A last call that is cut short may still look like one, as "0/1" cut to "0" does.
            ensure!(end.is_some() || is_blank, "it is truncated: its last line has no end");
            return Ok(!is_blank);
        }
    }
}

pub fn parse(level: Level, line: &[u8], people: usize) -> Result<Record> {
    let fields: Vec<_> = line.trim_ascii_end().splitn(10, |&byte| byte == b'\t').collect();
    let &[chromosome, position, name, reference, others, _, _, _, format, calls] = &fields[..]
    else {
        return Err(Error::Input("there are too few fields, or no tabs between them".into()));
    };
    let others = others.split(|&byte| byte == b',');
    let mut record = Record {
        chromosome: word(chromosome),
        position: number(position, "position")?,
        name: word(name),
        alleles: std::iter::once(reference).chain(others).map(word).collect(),
        ..Record::default()
    };
    let given = memchr::memchr_iter(b'\t', calls).count() + 1;
    ensure!(given == people, "there are calls of {given} people, and the header names {people}");
    record.open(people);
    let place = |key: &[u8]| format.split(|&byte| byte == b':').position(|own| own == key);
    let (call_at, dosage_at) = (place(b"GT"), place(b"DS"));
    ensure!(call_at.or(dosage_at).is_some(), "FORMAT has neither GT nor DS");
    let is_plain = format == b"GT" && record.alleles.len() == 2 && record.alleles[1] != ".";
    if is_plain && dispatch!(level, _ => plain_calls(calls, &mut record.dosages)) {
        return Ok(record);
    }
    let (mut call, mut dosages, mut start) = (Vec::new(), Vec::new(), 0);
    for (person, end) in memchr::memchr_iter(b'\t', calls).chain([calls.len()]).enumerate() {
        // Fields at the end may be left out.
        let field = |at: Option<usize>| calls[start..end].split(|&byte| byte == b':').nth(at?);
        call.clear();
        for allele in field(call_at).unwrap_or(b".").split(|byte| b"/|".contains(byte)) {
            match allele {
                // From VCF 4.4 on, a call may start with its phasing.
                [] => {}
                [b'.'] => call.push(None),
                [digit @ b'0'..=b'9'] => call.push(Some(usize::from(digit - b'0'))),
                _ => call.push(Some(number(allele, "allele")?)),
            }
        }
        record.set_call(person, &call)?;
        if let Some(given) =
            field(dosage_at).filter(|given| !matches!(*given, b"." | [b'.', b',', ..]))
        {
            dosages.clear();
            for dosage in given.split(|&byte| byte == b',') {
                dosages.push(number(dosage, "dosage")?);
            }
            record.set_dosages(person, &dosages)?;
        }
        start = end + 1;
    }
    Ok(record)
}

/// Reads a line in which every call is like `0/1` or `.|.`, and tells whether it was one.
#[inline(always)]
fn plain_calls(calls: &[u8], dosages: &mut [u16]) -> bool {
    let (words, &[one, gap, other]) = calls.as_chunks::<4>() else {
        return false;
    };
    let Some((last, dosages)) = dosages.split_last_mut().filter(|own| own.1.len() == words.len())
    else {
        return false;
    };
    let mut is_plain = true;
    let mut read = |word: u32| {
        let [one, gap, other, end] = [0, 8, 16, 24].map(|shift| word >> shift & 0xff);
        let is_allele = |byte: u32| (byte | 1 == u32::from(b'1')) | (byte == u32::from(b'.'));
        let is_gap = (gap == u32::from(b'/')) | (gap == u32::from(b'|'));
        is_plain &= is_allele(one) & is_allele(other) & is_gap & (end == u32::from(b'\t'));
        let is_missing = (one == u32::from(b'.')) | (other == u32::from(b'.'));
        if is_missing { DOSAGE_MISSING } else { ((one & 1) + (other & 1)) as u16 * DOSAGE_ONE }
    };
    for (dosage, &word) in dosages.iter_mut().zip(words) {
        *dosage = read(u32::from_le_bytes(word));
    }
    *last = read(u32::from_le_bytes([one, gap, other, b'\t']));
    is_plain
}

fn number<T: std::str::FromStr>(bytes: &[u8], what: &str) -> Result<T> {
    let parsed = str::from_utf8(bytes).ok().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| Error::Input(format!("the {what} {:.20?} is not a number", word(bytes))))
}
